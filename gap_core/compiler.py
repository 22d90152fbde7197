"""From a valid workflow to plans: every choice that can be made before a run is made here, once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gap_core.choices import Chooser, allowing_stand_ins, chooser
from gap_core.context import Frame
from gap_core.errors import PipelineError
from gap_core.extensions import Setup
from gap_core.kinds import Action
from gap_core.model import Graph, Node
from gap_core.references import Template
from gap_core.scheduler import Plan, PlanNode
from gap_core.signature import Signature
from gap_core.visitor import Visitor

Visit = Callable[..., Any]
"""Called as `visit(frame, overrides=None, copy=None)`, it makes one visit and returns the output."""


def _no_overrides(frame: Frame) -> None:
    return None


class Compiler:
    def __init__(self, setup: Setup, signature: Callable[[Node, Graph], Signature]) -> None:
        self.setup = setup
        self.signature = signature
        self._every_visit_has_context = bool(setup.sink_openers) or setup.addresses_visits
        self._plans: dict[Graph, Plan] = {}
        self._copiers: dict[PlanNode, Visit] = {}

    def plan(self, graph: Graph) -> Plan:
        """The plan of a scope, for `run_scope(Scope(frame, plan, inputs))`."""
        if graph not in self._plans:
            nodes = {name: self._compile(node, graph) for name, node in graph.nodes.items()}
            self._plans[graph] = Plan(graph, self.setup.flow(graph), nodes, self.setup.step_cap)
        return self._plans[graph]

    def visitor(self, action: Action, node: Node, graph: Graph) -> Visit:
        """A function that gives a visit its context, reads its inputs, runs `action` and tells the sinks."""
        return Visitor(action, node, self._inputs(node, graph), self.signature(node, graph), self.setup).visit

    def copier(self, node: PlanNode, graph: Graph) -> Visit:
        """The visitor behind `Frame.run_copy`."""
        if node not in self._copiers:
            if node.action.bare:
                raise PipelineError(f"{node.node.id!r} runs detached, so it cannot be run as a copy.")
            self._copiers[node] = self.visitor(node.action, node.node, graph)
        return self._copiers[node]

    def _compile(self, node: Node, graph: Graph) -> PlanNode:
        action = self.setup.plugins.kinds[node.type].compile(node, graph, self)
        for wrapper in self.setup.wrappers_of(node):
            action = wrapper.wrap(action, node, graph, self)
        choose = self._chooser(node, graph)
        if action.stands_in:
            choose = allowing_stand_ins(node, choose)
        if action.bare:
            return PlanNode(node.name, node, action, _no_overrides, action.run, choose)
        # Only a visitor can tell a fault in a node's inputs from one of the nodes that it contains.
        if action.needs_context or self._every_visit_has_context or (action.contains_nodes and node.refs):
            return PlanNode(node.name, node, action, _no_overrides, self.visitor(action, node, graph), choose)
        return PlanNode(node.name, node, action, self._inputs(node, graph).fill, action.run, choose)

    def _inputs(self, node: Node, graph: Graph) -> Template:
        """A node's inputs, less those that validation has warned it does not take."""
        signature = self.signature(node, graph)
        if signature.takes_any or node.inputs.keys() <= signature.parameters.keys():
            return Template(node.inputs)
        return Template({name: value for name, value in node.inputs.items() if name in signature.parameters})

    def _chooser(self, node: Node, graph: Graph) -> Chooser | None:
        if (branch := graph.conditional_edges.get(node.name)) is None:
            return None
        special = self.setup.plugins.kinds[node.type].route_fields
        field = special.get(branch.router_field) or branch.router_field or ""
        return chooser(node, field, branch.mapping, traced=bool(self.setup.sink_openers))
