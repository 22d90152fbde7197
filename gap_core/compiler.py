"""From a valid workflow to plans: every choice that can be made before a run is made here, once."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from gap_core.context import Frame, NodeContext, visit_address
from gap_core.errors import PipelineError
from gap_core.events import InputsResolved, NodeFinished, NodeStarted, RouteTaken
from gap_core.extensions import Setup
from gap_core.findings import listing
from gap_core.kinds import Action
from gap_core.model import Branch, Graph, Node
from gap_core.references import Reader, UnresolvedReference, container_reader, descend
from gap_core.scheduler import Arrival, Plan, PlanNode, StoodIn
from gap_core.signature import Signature

Visitor = Callable[..., Any]
"""Called as `visitor(frame, overrides=None, copy=None)`, it makes one visit and returns the output."""

_Chooser = Callable[[Frame, Any], Hashable]


def _no_overrides(frame: Frame) -> None:
    return None


class Compiler:
    def __init__(self, setup: Setup, signature: Callable[[Node, Graph], Signature]) -> None:
        self.setup = setup
        self.signature = signature
        self._every_visit_has_context = bool(setup.sink_openers) or setup.addresses_visits
        self._plans: dict[Graph, Plan] = {}
        self._copiers: dict[PlanNode, Visitor] = {}

    def plan(self, graph: Graph) -> Plan:
        """The plan of a scope, for `run_scope(Scope(frame, plan, inputs))`."""
        if graph not in self._plans:
            nodes = {name: self._compile(node, graph) for name, node in graph.nodes.items()}
            self._plans[graph] = Plan(graph, self.setup.flow(graph), nodes, self.setup.step_cap)
        return self._plans[graph]

    def _compile(self, node: Node, graph: Graph) -> PlanNode:
        plugins = self.setup.plugins
        kind = plugins.kinds[node.type]
        action = kind.compile(node, graph, self)
        for wrapper in plugins.wrappers.get(node.type, ()):
            if wrapper.applies(node):
                action = wrapper.wrap(action, node, graph, self)
        branch = graph.conditional_edges.get(node.name)
        choose = self._chooser(node, branch, kind.route_fields) if branch else None
        if action.stands_in:
            choose = _allowing_stand_ins(node, choose)
        if action.bare:
            return PlanNode(node.name, node, action, _no_overrides, action.run, choose)
        if action.needs_context or self._every_visit_has_context:
            return PlanNode(node.name, node, action, _no_overrides, self.visitor(action, node, graph), choose)
        read = container_reader(self._inputs(node, graph))
        if action.contains_nodes and node.refs:
            read = _blaming(node, read)
        return PlanNode(node.name, node, action, read, action.run, choose)

    def _inputs(self, node: Node, graph: Graph) -> dict[str, Any]:
        """A node's inputs, less those that validation has warned it does not take."""
        signature = self.signature(node, graph)
        if signature.takes_any or node.inputs.keys() <= signature.parameters.keys():
            return node.inputs
        return {name: value for name, value in node.inputs.items() if name in signature.parameters}

    def visitor(self, action: Action, node: Node, graph: Graph) -> Visitor:
        """A function that gives a visit its context, reads its inputs, runs `action` and tells the sinks."""
        inputs, run, traced = self._inputs(node, graph), action.run, bool(self.setup.sink_openers)
        read_all = container_reader(inputs)
        read_rest: Callable[[Frame, Mapping[str, Any]], dict[str, Any]] | None = None

        def visit(frame: Frame, overrides: Mapping[str, Any] | None = None, copy: int | None = None) -> Any:
            nonlocal read_rest
            ctx, arguments = NodeContext(frame, node, copy), None
            if traced:
                ctx.run.emit(NodeStarted(ctx))
            try:
                if overrides is None:
                    arguments = read_all(ctx)
                else:
                    read_rest = read_rest or self._overriding(inputs, node, graph)
                    arguments = read_rest(ctx, overrides)
                if traced:
                    ctx.run.emit(InputsResolved(ctx, arguments))
                output = run(ctx, arguments)
            except BaseException as fault:
                ctx.run.emit(NodeFinished(ctx, None, fault))
                if arguments is None and action.contains_nodes and isinstance(fault, PipelineError):
                    raise ctx.run.failure(ctx.node_id, fault) from fault
                raise
            if traced:
                ctx.run.emit(NodeFinished(ctx, output, None))
            return output

        return visit

    def _overriding(
        self, inputs: dict[str, Any], node: Node, graph: Graph
    ) -> Callable[[Frame, Mapping[str, Any]], dict[str, Any]]:
        """Reads a copy's inputs. One that is overridden is not read, since it may not resolve."""
        readers = [(name, container_reader({name: value})) for name, value in inputs.items()]
        match = self.setup.dispatcher.matcher(node.id, self.signature(node, graph))

        def read(frame: Frame, overrides: Mapping[str, Any]) -> dict[str, Any]:
            arguments = dict(overrides)
            for name, read_one in readers:
                if name not in overrides:
                    arguments.update(read_one(frame))
            return match(arguments)

        return read

    def copier(self, node: PlanNode, graph: Graph) -> Visitor:
        """The visitor behind `Frame.run_copy`."""
        if node not in self._copiers:
            if node.action.bare:
                raise PipelineError(f"{node.node.id!r} runs detached, so it cannot be run as a copy.")
            self._copiers[node] = self.visitor(node.action, node.node, graph)
        return self._copiers[node]

    def _chooser(self, node: Node, branch: Branch, route_fields: Mapping[str | None, str]) -> _Chooser:
        field = route_fields.get(branch.router_field) or branch.router_field or ""
        mapping, traced = branch.mapping, bool(self.setup.sink_openers)

        def choose(frame: Frame, output: Any) -> str:
            try:
                value = (
                    output[field]
                    if type(output) is dict and field in output
                    else descend(output, field, frame, field)
                )
            except UnresolvedReference as fault:
                raise PipelineError(
                    f"The conditional edge of {node.id!r} has nothing to go by. {fault}"
                ) from None
            target = look_up(mapping, value)
            if traced:
                address = visit_address(frame, node.name, frame.visits.get(node.name, 0))
                frame.run.emit(RouteTaken(node, address, value, list(mapping), target))
            if target is None:
                raise PipelineError(
                    frame.run.secrets.scrub(f"{node.id!r} gave {field} = {value!r}")[:300]
                    + f", but its conditional edge maps only {listing(mapping)}. Add that value to the mapping."
                )
            return target

        return choose


def _blaming(node: Node, read: Reader) -> Reader:
    """A node that contains others lets their errors pass as they are, but an input that it cannot read is its own."""

    def read_inputs(frame: Frame) -> Any:
        try:
            return read(frame)
        except PipelineError as fault:
            raise frame.run.failure(node.id, fault) from fault

    return read_inputs


def look_up(mapping: Mapping[str, str], value: Any) -> str | None:
    """The entry that a value matches: a boolean as `true` or `True`, a number by its digits."""
    if type(value) is str:
        return mapping.get(value)
    if isinstance(value, enum.Enum):
        value = value.value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, str):
        spellings = [str(value)]
    elif isinstance(value, bool) or value is None:
        spellings = [str(value), "null" if value is None else str(value).lower()]
    elif isinstance(value, int | float):
        spellings = [str(value), str(value).removesuffix(".0")]
    else:
        return None
    return next((mapping[spelling] for spelling in spellings if spelling in mapping), None)


def _allowing_stand_ins(node: Node, otherwise: _Chooser | None) -> _Chooser:
    def choose(frame: Frame, output: Any) -> Hashable:
        scope = frame.scope
        copies: dict[str, list[Any]] | None = scope.state.pop(("stood in", node.name), None)
        if copies is None:
            return otherwise and otherwise(frame, output)
        taken: dict[Arrival, None] = {}
        for name, outputs in copies.items():
            scope.outputs[name] = list(outputs)
            copied = scope.plan.nodes[name]
            if copied.choose:
                # A copy that stood in for others holds their outputs, and takes no conditional edge.
                routed = (
                    each for each in outputs if not (copied.action.stands_in and isinstance(each, list))
                )
                targets = (copied.choose(frame, each) for each in routed)
                taken.update((Arrival(name, to, True), None) for to in targets if isinstance(to, str))
        return StoodIn(tuple(copies), tuple(taken))

    return choose
