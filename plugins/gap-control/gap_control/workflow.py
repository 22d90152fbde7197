"""`workflow`: another workflow, run as a child scope."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import attrs

from gap_core.api import Scope, run_scope
from gap_core.compiler import Compiler
from gap_core.context import NodeContext
from gap_core.errors import NodeExecutionError, PipelineError
from gap_core.extensions import Setup
from gap_core.kinds import Action
from gap_core.model import Graph, Node, Workflow
from gap_core.tools import Signature
from gap_core.values.copy import copy_value
from gap_core.values.shapes import Shape
from gap_subgraph.routes import BY_EXIT, EXIT_KEY


class WorkflowFailed(PipelineError):
    """A used workflow reached a failure end that its caller has no route for.

    Its `__cause__` is the caught error that led there, if one did.
    """


def used_by(node: Node, graph: Graph, setup: Setup) -> Workflow:
    return setup.workflow.owner_of(graph).used[node]


def signature(node: Node, graph: Graph, setup: Setup) -> Signature:
    used = used_by(node, graph, setup)
    inputs = {name: Shape.named(kind) or Shape() for name, kind in used.inputs.items()}
    read = [ref.parts[:1] for each in used.nodes.values() for ref in each.refs if ref.reads_input]
    read += [ref.parts[:1] for ref in used.outputs.values() if ref.reads_input]
    names = [
        *(parts[0] for parts in read if parts),
        *(name for each in used.subgraphs.values() for name in each.inputs),
    ]
    outputs = Shape(
        "record", f"workflow {used.name!r}", fields=dict.fromkeys([*used.outputs, EXIT_KEY], Shape())
    )
    taken = Signature.optional(inputs or dict.fromkeys(names, Shape()), outputs)
    return attrs.evolve(taken, strict=True, takes_any=not inputs and [] in read)


def routed_exits(node: Node, graph: Graph) -> dict[str, str] | None:
    """Where the caller sends each exit, if it goes by them."""
    edge = graph.conditional_edges.get(node.name)
    return edge.mapping if edge and edge.router_field in BY_EXIT else None


def compile_workflow(node: Node, graph: Graph, compiler: Compiler) -> Action:
    setup = compiler.setup
    used, routed = used_by(node, graph, setup), routed_exits(node, graph) or {}
    plan, statuses = compiler.plan(used), setup.flow(used).ends
    readers = [(name, compiler.reader(ref.head, *ref.parts)) for name, ref in used.outputs.items()]

    def run(ctx: NodeContext, arguments: dict[str, Any]) -> dict[str, Any]:
        provided = {name: ctx.run.inputs[name] for name in setup.provided_inputs}
        scope = Scope(ctx, plan, {**provided, **copy_value(used.defaults), **arguments})
        end = run_scope(scope).end_node()
        ctx.cancel_token.raise_if_set()
        end.visit(scope)
        if statuses[end.name] == "failure":
            scope.halt_motions()
            if end.name not in routed:
                raise ctx.run.failure(ctx.node_id, _failed(used, end.name, scope.cause))
        bound = {}
        for name, read in readers:
            # As in a subgraph, an output that this route did not make is unbound.
            with suppress(PipelineError):
                bound[name] = read(scope)
        bound[EXIT_KEY] = end.name
        if scope.cause:
            ctx.routes_for(scope.cause, bound)
        return bound

    return Action(run, contains_nodes=True)


def _failed(used: Workflow, end: str, cause: NodeExecutionError | None) -> WorkflowFailed:
    why = f"because {cause.node_id!r} failed: {cause.detail}" if cause else "whose status is 'failure'."
    failure = WorkflowFailed(f"{used.name!r} ended at {end!r}, {why}")
    failure.__cause__ = cause
    return failure
