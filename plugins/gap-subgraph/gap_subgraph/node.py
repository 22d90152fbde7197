"""One visit of a subgraph: bind its inputs, run its scope, find its exit, and bind its outputs."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any

from gap_core.api import Scope, run_scope
from gap_core.compiler import Compiler
from gap_core.context import Frame, NodeContext
from gap_core.errors import NodeExecutionError, PipelineError, describe
from gap_core.extensions import Setup
from gap_core.findings import listing
from gap_core.kinds import Action
from gap_core.model import Graph, Node, Subgraph
from gap_core.tools import Signature
from gap_core.values.shapes import Shape
from gap_subgraph.exits import SubgraphExitEvent, exit_checks
from gap_subgraph.retried import is_retried
from gap_subgraph.routes import EXIT_KEY, fails_the_run, failure_exits, leads_straight_to_success
from gap_subgraph.shared_outputs import SharedOutputs

logger = logging.getLogger("gap")

_UNBOUND: Any = object()


def call_signature(node: Node, graph: Graph, setup: Setup) -> Signature:
    subgraph = setup.workflow.owner_of(graph).subgraphs.get(node.fields["ref"])
    if subgraph is None:
        return Signature(takes_any=True)
    return setup.once((Signature, subgraph), lambda: _signature_of(subgraph))


def _signature_of(subgraph: Subgraph) -> Signature:
    inputs = {name: Shape.named(kind) or Shape() for name, kind in subgraph.inputs.items()}
    outputs = dict.fromkeys([*subgraph.outputs, EXIT_KEY], Shape())
    return Signature.optional(inputs, Shape("record", f"subgraph {subgraph.name!r}", fields=outputs))


def input_sources(subgraph: Subgraph, setup: Setup) -> dict[str, str]:
    """Each name that the subgraph can read under `in`, with the name of the workflow's input behind it."""
    by_type = {type_name: name for name, type_name in setup.provided_inputs.items()}
    sources = {name: by_type.get(type_name, name) for name, type_name in subgraph.inputs.items()}
    if setup.provided_inputs:
        refs = [*subgraph.outputs.values(), *(ref for node in subgraph.nodes.values() for ref in node.refs)]
        read = {ref.parts[0] for ref in refs if ref.reads_input and ref.parts}
        sources = {name: name for name in read & setup.provided_inputs.keys()} | sources
    return sources


def compile_call(node: Node, graph: Graph, compiler: Compiler) -> Action:
    setup = compiler.setup
    subgraph = setup.workflow.owner_of(graph).subgraphs[node.fields["ref"]]
    return setup.once((Action, subgraph), lambda: _compile(subgraph, compiler))


def _compile(subgraph: Subgraph, compiler: Compiler) -> Action:
    setup, name, on_error = compiler.setup, subgraph.name, subgraph.on_error
    workflow = setup.workflow.owner_of(subgraph)
    catch, catches = subgraph.catch, bool(subgraph.catch) or on_error is not None
    is_used = workflow is not setup.workflow
    plan = compiler.plan(subgraph, failure_exits(subgraph, setup))
    sources = list(input_sources(subgraph, setup).items())
    readers = [(output, compiler.reader(ref.head, *ref.parts)) for output, ref in subgraph.outputs.items()]
    exit_of, announce = _exit_finder(subgraph, compiler), _announcer(subgraph, setup)

    def visit(ctx: NodeContext, inputs: dict[str, Any]) -> dict[str, Any]:
        began_at = announce and time.perf_counter()
        shared = SharedOutputs.of_used_workflow(ctx.scope) if is_used else ctx.run.state[SharedOutputs]
        for input_name, source in sources:
            if input_name not in inputs:
                value = shared.latest.get(input_name, _UNBOUND)
                inputs[input_name] = _workflow_input(ctx, subgraph, source) if value is _UNBOUND else value

        scope, failure = Scope(ctx, plan, inputs, catches), None
        try:
            exit_value = exit_of(scope, run_scope(scope).terminals)
        except NodeExecutionError as fault:
            taken = next((catch[each] for each in fault.class_names if each in catch), on_error)
            if taken is None or ctx.run.halted_by or is_retried(ctx, fault):
                raise
            if scope.failing and not fails_the_run(taken, subgraph, setup):
                raise  # It had chosen to fail, and what ran beside it is cancelled.
            exit_value, failure = taken, fault

        bound = {}
        for output, read in readers:
            try:
                bound[output] = read(scope)
            except PipelineError as fault:
                logger.debug("%s leaves %r unbound: %s", name, output, fault)
        if ctx.cancel_token.reason is not None:  # A cancelled visit binds nothing.
            ctx.cancel_token.raise_if_set()
        result = bound.copy()
        result[EXIT_KEY] = exit_value
        if failure:
            if not failure.declared and leads_straight_to_success(ctx.node, result, workflow, setup):
                raise failure
            ctx.run.catch(failure)
            ctx.routes_for(failure, result)
        elif exit_value == on_error:
            scope.halt_motions()
        shared.post(name, bound, len(bound) == len(readers))
        if announce:
            announce(ctx, bound, exit_value, failure is not None, began_at)
        return result

    return Action(visit, contains_nodes=True)


def _workflow_input(frame: Frame, subgraph: Subgraph, name: str) -> Any:
    inputs = frame.outputs["in"]
    if name not in inputs:
        raise PipelineError(
            f"Subgraph {subgraph.name!r} needs the input {name!r}, which no subgraph has bound on this route. "
            "Bind it on every exit that leads here, or give it at the call site or to the run."
        )
    return inputs[name]


def _exit_finder(subgraph: Subgraph, compiler: Compiler) -> Callable[[Scope, tuple[str, ...]], str]:
    field, exits = subgraph.exit.router_field, subgraph.exits()
    readers = {name: compiler.reader(name, field) for name in ("START", *subgraph.nodes) if field is not None}

    def exit_of(scope: Scope, terminals: tuple[str, ...]) -> str:
        taken = value = None
        for terminal in terminals:  # A side branch may reach END too, and name no exit.
            try:
                value = readers[terminal](scope) if readers else terminal
            except PipelineError:
                value = _UNBOUND
            exit_value = exits.target(value)
            if taken is None:
                taken = exit_value
            elif exit_value not in (None, taken):
                raise PipelineError(
                    f"Subgraph {subgraph.name!r} reached both of the exits {taken!r} and {exit_value!r}. "
                    "Join its branches in a node that chooses one."
                )
        if taken is None:
            found = "nothing" if value is _UNBOUND else scope.run.secrets.scrub(repr(value))
            read = f"the {field!r} of " if field else ""
            raise PipelineError(
                f"Subgraph {subgraph.name!r} exits by {read}{terminals[-1]!r}, and got {found:.100}, "
                f"which is not among its exits: {listing(exits.mapping)}."
            )
        return taken

    return exit_of


def _announcer(subgraph: Subgraph, setup: Setup) -> Callable[..., None] | None:
    checks, hook = exit_checks(setup, subgraph.id), setup.options["subgraph_exit_hook"]

    def announce(
        ctx: NodeContext, bound: dict[str, Any], exit_value: str, failed: bool, began_at: float
    ) -> None:
        index = ctx.run.state[SharedOutputs].count_exit(subgraph.id)
        event = SubgraphExitEvent(
            subgraph.id, index, dict(bound), exit_value, failed, time.perf_counter() - began_at
        )
        for check in checks if not failed and exit_value != subgraph.on_error else ():
            check(ctx, event)
        if hook:
            try:
                hook(event)
            except Exception as fault:
                logger.warning("The subgraph exit hook failed: %s", describe(fault))

    return announce if checks or hook else None
