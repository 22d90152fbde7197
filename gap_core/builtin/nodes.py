"""The tool, script, router, noop and end nodes."""

import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any, Literal

import attrs

from gap_core._calls.arguments import accepted
from gap_core._graph.literals import Literals
from gap_core._graph.parsing import CONVERTER, InvalidValue, record_hook
from gap_core.compiler import Compiler
from gap_core.context import Call, NodeContext
from gap_core.errors import NODE_FAULTS, BadInput, PipelineError
from gap_core.extensions import Setup
from gap_core.findings import Finding, NodeFault, listing
from gap_core.kinds import Action, Field, NodeKind
from gap_core.model import Graph, Node, Ref
from gap_core.tools import GENERATOR_ADVICE, Signature, Tool
from gap_core.values.copy import copy_value
from gap_core.values.shapes import ANY

logger = logging.getLogger("gap")


def find_tool(name: str, setup: Setup) -> Tool:
    """The tool that a workflow names, or a `NodeFault` that says what to do."""
    try:
        tool = setup.tools.find(name)
    except BadInput as clash:
        raise NodeFault("name-clash", "tool", f"{name!r} is ambiguous.", str(clash)) from clash
    if tool is None:
        raise NodeFault(
            "unknown-tool", "tool", f"Nothing provides the tool {name!r}.", setup.tools.advice(name)
        )
    return tool


def _refuse_generator(function: Callable[..., Any], field: str, name: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise NodeFault("generator", field, f"{name} cannot be called.", GENERATOR_ADVICE)


def _tool_signature(node: Node, graph: Graph, setup: Setup) -> Signature:
    def read() -> Signature:
        tool = find_tool(node.fields["tool"], setup)
        _refuse_generator(tool.function, "tool", tool.name)
        return accepted(tool)

    return setup.once((Signature, node.fields["tool"]), read)


def _compile_tool(node: Node, graph: Graph, compiler: Compiler) -> Action:
    setup, name = compiler.setup, node.fields["tool"]
    return setup.once((Action, name), lambda: Action(compiler.tool_call(find_tool(name, setup))))


def _script(node: Node, graph: Graph, setup: Setup) -> tuple[Callable[..., Any], Signature]:
    """A script's `run`, made to take its context as the keyword `ctx`, and its signature."""
    return setup.once((_script, node.fields["script"], graph), lambda: _load_script(node, graph, setup))


def _load_script(node: Node, graph: Graph, setup: Setup) -> tuple[Callable[..., Any], Signature]:
    path = node.fields["script"]
    run: Any = getattr(setup.script(path, graph), "run", None)
    first = next(iter(inspect.signature(run).parameters.values()), None) if callable(run) else None
    if first is None or first.name in node.inputs or first.kind is first.VAR_KEYWORD:
        fix = "Define it, with the context as its first parameter."
        raise NodeFault("bad-script", "script", f"{path} has no function run(ctx, ...).", fix)
    _refuse_generator(run, "script", path)
    # A decorator shows the signature of what it wraps, but may name its own first parameter otherwise.
    named_ctx = (
        first.name == "ctx" and first.kind is not first.POSITIONAL_ONLY and not hasattr(run, "__wrapped__")
    )
    signature = Signature.of(run, skip=1)
    if named_ctx or first.kind is first.KEYWORD_ONLY:
        return run, signature
    return functools.wraps(run)(lambda *, ctx, **inputs: run(ctx, **inputs)), signature


def _script_signature(node: Node, graph: Graph, setup: Setup) -> Signature:
    return _script(node, graph, setup)[1]


def _compile_script(node: Node, graph: Graph, compiler: Compiler) -> Action:
    setup, path = compiler.setup, node.fields["script"]
    function, signature = _script(node, graph, setup)
    return setup.once(
        (Action, path, graph), lambda: _script_action(path, compiler.function_call(path, function), signature)
    )


def _script_action(path: str, invoke: Call, signature: Signature) -> Action:
    required = frozenset(signature.returns.required)

    def run_script(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        output = invoke(ctx, arguments)
        if output is None:
            output = {}
        elif type(output) is not dict and not isinstance(output, Mapping):
            raise PipelineError(f"{path} returned a {type(output).__name__}. Return a dict, or None.")
        if required and not output.keys() >= required and ctx.publisher is None:
            lacking = listing(sorted(required - output.keys()))
            raise PipelineError(f"{path} returned no {lacking}, which {signature.returns.name} requires.")
        return output

    return Action(run_script)


def _router_signature(node: Node, graph: Graph, setup: Setup) -> Signature:
    return attrs.evolve(_script_signature(node, graph, setup), returns=ANY)


def _compile_router(node: Node, graph: Graph, compiler: Compiler) -> Action:
    run_script, path = _compile_script(node, graph, compiler).run, node.fields["script"]
    cannot_send = compiler.setup.plugins.absent("field", "router.sends")

    def run_router(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        output = run_script(ctx, arguments)
        if "route" not in output:
            raise PipelineError(f'{path} returned no route. Return {{"route": "name"}}.')
        if cannot_send and isinstance(output["route"], list):
            raise PipelineError(f"{path} returned a list, which is a Send. {cannot_send}")
        return output

    return Action(run_router)


_DO_NOTHING = Action(lambda ctx, arguments: {})


@attrs.frozen
class RecoveryCall:
    tool: str
    inputs: dict[str, Any] = attrs.field(factory=dict)


def _recovery_hook(hint: type[RecoveryCall]) -> Callable[[Any, Any], RecoveryCall]:
    usual = record_hook(hint, CONVERTER)

    def structure(value: Any, _: object) -> Any:
        if isinstance(value, dict) and ("service" in value or "method" in value):
            raise InvalidValue(
                "This is the spelling of version 2.", 'Write {"tool": "robot.open_gripper", "inputs": {}}.'
            )
        call, faults, refs = usual(value, hint), list[Finding](), list[Ref]()
        Literals(faults).read(call.inputs, (), refs)
        if refs:
            raise InvalidValue("A recovery call cannot hold a reference.", "Write the value itself.")
        if faults:
            raise InvalidValue(faults[0].message, faults[0].fix)
        return call

    return structure


CONVERTER.register_structure_hook_factory(lambda hint: hint is RecoveryCall, _recovery_hook)


def _compile_end(node: Node, graph: Graph, compiler: Compiler) -> Action:
    def recover(ctx: NodeContext, arguments: dict[str, Any]) -> dict[str, Any]:
        for call in node.fields.get("recovery", ()):
            ctx.in_recovery = True
            try:
                ctx.tool(call.tool, **copy_value(call.inputs))
            except NODE_FAULTS as fault:
                ctx.run.catch(failure := ctx.run.failure(ctx.node_id, fault))
                logger.warning("The recovery call %s failed: %s", call.tool, failure.detail)
        return {}

    return Action(recover)


_SCRIPT = {"script": Field(str, "The path of a Python file in the workflow's folder.", required=True)}

KINDS = [
    NodeKind(
        "tool",
        _compile_tool,
        {"tool": Field(str, "The tool's name, such as robot.go_home.", required=True)},
        _tool_signature,
        summary="Calls a tool, and holds what it returns.",
    ),
    NodeKind(
        "script", _compile_script, _SCRIPT, _script_signature, summary="Calls run(ctx, ...) in a Python file."
    ),
    NodeKind(
        "router",
        _compile_router,
        _SCRIPT,
        _router_signature,
        route_fields={None: "route"},
        summary="A script whose `route` chooses where the run goes.",
    ),
    NodeKind(
        "noop",
        lambda node, graph, compiler: _DO_NOTHING,
        summary="Does nothing. In a subgraph it names an exit.",
        instant=True,
        reported=False,
    ),
    NodeKind(
        "end",
        _compile_end,
        {
            "status": Field(Literal["success", "failure"], "How the run ends.", required=True),
            "recovery": Field(
                list[RecoveryCall], "Tool calls to make in turn, each even if the last failed."
            ),
        },
        # Its inputs are dropped unread, as one that did not resolve would cost the recovery.
        lambda node, graph, setup: Signature(),
        top_level_only=True,
        needs_way_out=False,
        summary="Ends the run.",
        reported=False,
        end_status=lambda node: node.fields["status"],
    ),
]
