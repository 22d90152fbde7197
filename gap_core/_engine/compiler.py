"""From a valid workflow to plans: every choice that can be made before a run is made here, once."""

import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import attrs

from gap_core import compiler
from gap_core._engine.dispatch import Dispatcher, invoker
from gap_core._engine.references import Reference, readers_of
from gap_core._engine.steps import Plan
from gap_core._engine.visits import PlanNode
from gap_core.context import Call, Frame
from gap_core.kinds import Action, NodeWrapper
from gap_core.model import Graph, Node, Ref
from gap_core.tools import Signature, Tool
from gap_core.validation import Check
from gap_core.values.walk import SCALARS


class Compiler(compiler.Compiler):
    def __init__(self, check: Check, dispatcher: Dispatcher) -> None:
        self.setup = check.setup
        self._check, self._dispatcher = check, dispatcher
        self._plans: dict[Graph, Plan] = {}

    def plan(self, graph: Graph, failures: Collection[str] = ()) -> Plan:
        if graph not in self._plans:
            nodes = {name: self._compile(node, graph) for name, node in graph.nodes.items()}
            self._plans[graph] = Plan(graph, self.setup, nodes, failures)
        return self._plans[graph]

    def reader(self, head: str, *parts: str) -> Callable[[Frame], Any]:
        return Reference(Ref(head, list(parts), ())).read

    def tool_call(self, tool: Tool) -> Call:
        return self._dispatcher.for_node(tool)

    def function_call(self, name: str, function: Callable[..., Any]) -> Call:
        return invoker(Tool(name, function, Signature.of(function), takes_context=True))

    def _compile(self, node: Node, graph: Graph) -> PlanNode:
        kind, wrappers = self.setup.kinds[node.type], self.setup.wrappers_of(node)
        action = self._layered(kind.compile(node, graph, self), node, graph, wrappers)
        launch = next((each.launch(node, graph, self) for each in wrappers if each.launch), None)
        signature, inputs, route = self._check.signature(node, graph), node.inputs, None
        if not signature.takes_any and not inputs.keys() <= signature.parameters.keys():
            inputs = {name: value for name, value in inputs.items() if name in signature.parameters}
        if edge := graph.conditional_edges.get(node.name):
            route = kind.route_fields.get(edge.router_field) or edge.router_field or "", edge
        return PlanNode(
            sys.intern(node.name),
            node,
            inputs,
            any(type(value) not in SCALARS and type(value) is not Ref for value in inputs.values()),
            readers_of(inputs) if node.refs else (),
            partial(self._dispatcher.matcher.match, node.id, signature, self._check.is_strict(node, graph)),
            action.run,
            action.contains_nodes,
            launch,
            instant=kind.instant or launch is not None,
            route=route,
            hands_on=node.name in self.setup.flow(graph).handoffs,
        )

    def _layered(self, action: Action, node: Node, graph: Graph, wrappers: list[NodeWrapper]) -> Action:
        layers = [*((each.order, each) for each in wrappers), *self.setup.visit_layers.entries]
        for _, layer in sorted(layers, key=lambda entry: entry[0])[::-1]:
            if isinstance(layer, NodeWrapper):
                action = layer.wrap(action, node, graph, self)
            else:
                action = attrs.evolve(action, run=layer(node, action.run))  # type: ignore[operator]
        return action
