"""Running every plugin's rules over a workflow, and what those rules can ask about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from gap_core._calls.registry import NEEDS_CONNECTOR
from gap_core._plugins.tables import blame
from gap_core.errors import GraphValidationError
from gap_core.extensions import Setup
from gap_core.findings import Finding, JsonPath, NodeFault, error, nearest, suggest
from gap_core.model import Graph, Node, Ref, Subgraph
from gap_core.tools import OPEN, Signature
from gap_core.values.shapes import ANY, Shape

__all__ = ["Check", "Rule"]

_MOST_COMPARISONS = 20_000


@attrs.frozen
class Rule:
    name: str
    check: Callable[[Check], Iterable[Finding]]
    """Sees the whole workflow, which may be faulty in any way that another rule reports."""
    needs_code: bool = False
    """Whether it needs tools and scripts, so that `--structure-only` skips it."""


class Check:
    """One pass of validation."""

    def __init__(self, setup: Setup, *, structure_only: bool = False) -> None:
        self.setup = setup
        self.workflow = setup.workflow
        self.structure_only = structure_only
        self.findings: list[Finding] = []
        self.needed_inputs: dict[str, Finding] = {}
        """The `in.*` names that a run must supply, each with the fault that its absence is."""
        self._signatures: dict[Node, Signature] = {}
        self._followed: dict[Ref, Shape | Finding] = {}
        self._comparisons_left = _MOST_COMPARISONS

    def run(self) -> Check:
        for plugin, rule in self.setup.plugins.records(Rule):
            if not (rule.needs_code and self.structure_only):
                with blame(plugin):
                    found = list(rule.check(self))
                self.findings += found
        self.findings = list(dict.fromkeys(self.findings))  # A workflow that is used twice is checked twice.
        self._merge_connector_faults()
        return self

    def _merge_connector_faults(self) -> None:
        """With no connector, each call of a robot's tool is the same mistake."""
        first = next((each for each in self.findings if each.fix == NEEDS_CONNECTOR), None)
        if first:
            others = [each for each in self.findings if each.fix != NEEDS_CONNECTOR]
            self.findings = [first, *others]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def suggest(self, name: str, known: Iterable[str], otherwise: str = "") -> str:
        """`findings.suggest` among a workflow's own names. It gives up in a large one with very many faults."""
        if self._comparisons_left <= 0:
            return otherwise or "Correct the name."
        known = list(known)
        self._comparisons_left -= len(known)
        return suggest(name, known, otherwise)

    def need_input(self, name: str, code: str, path: JsonPath, message: str, graph: Graph) -> None:
        """Say that the workflow of a scope must be given an input, unless a plugin or a default gives it."""
        workflow = self.workflow.owner_of(graph)
        if name in self.setup.provided_inputs or name in workflow.defaults:
            return
        if advice := self.setup.plugins.absent("input", name):
            self.findings.append(
                error("missing-plugin", path, f"No plugin gives the input {name!r}.", advice)
            )
        elif workflow is self.workflow:
            fix = f"Give it with --inputs {name}=VALUE, or inputs={{{name!r}: ...}}."
            self.needed_inputs.setdefault(name, error(code, path, message, fix))
        else:
            site, outer = self.workflow.sites[workflow]
            if name not in site.inputs and site.name not in self.setup.flow(outer).handed_to:
                message = f"The workflow {workflow.name!r} needs {name!r}."
                self.findings.append(error("missing-parameter", site.path, message, 'Add that to "inputs".'))

    def input_faults(self, graph: Graph, ref: Ref, code: str) -> Iterator[Finding]:
        """That a reference to `in.<name>` reads something that its scope will have."""
        what = "subgraph" if isinstance(graph, Subgraph) else "workflow"
        for name in ref.parts[:1]:
            if not (graph.inputs or what == "subgraph") or self.setup.plugins.absent("input", name):
                message = f"This reads the input {name!r}, which the run was not given."
                self.need_input(name, code, ref.path, message, graph)
            elif name not in graph.inputs and name not in self.setup.provided_inputs:
                fix = self.suggest(name, graph.inputs, f'Declare it in the {what}\'s "inputs".')
                yield error(code, ref.path, f"The {what} has no input {name!r}.", fix)

    def require_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Refuse a run that lacks a needed input."""
        if inputs.keys() >= self.needed_inputs.keys():
            return
        spare = [str(name) for name in inputs if name not in self.needed_inputs]
        raise GraphValidationError(
            attrs.evolve(fault, fix=f"The run has {close!r}: is that a misspelling?")
            if (close := nearest(name, spare))
            else fault
            for name, fault in self.needed_inputs.items()
            if name not in inputs
        )

    def signature(self, node: Node, graph: Graph) -> Signature:
        """What a node takes and returns. One whose tool or script is faulty is reported once, and fits all."""
        signature = self._signatures.get(node)
        if signature is None:
            signature = OPEN
            try:
                if not self.structure_only:
                    signature = self.setup.kinds[node.type].signature(node, graph, self.setup)
            except NodeFault as fault:
                self.findings.append(error(fault.code, (*node.path, fault.field), fault.message, fault.fix))
            self._signatures[node] = signature
        return signature

    def is_strict(self, node: Node, graph: Graph) -> bool:
        """Whether it refuses the arguments that it does not know."""
        signature = self.signature(node, graph)
        if node.type != "tool" or signature is OPEN:
            return signature.strict
        return getattr(self.setup.tools.find(node.fields["tool"]), "is_strict", False)

    def follow(self, ref: Ref, graph: Graph) -> Shape | Finding:
        """The shape of what a reference reads, or the fault if it asks for a field that cannot be there."""
        if ref not in self._followed:
            self._followed[ref] = self._follow(ref, graph)
        return self._followed[ref]

    def _follow(self, ref: Ref, graph: Graph) -> Shape | Finding:
        parts = ref.parts
        if ref.reads_input and parts and parts[0] in graph.inputs:
            shape, parts = Shape.named(graph.inputs[parts[0]]) or ANY, parts[1:]
        elif node := graph.nodes.get(ref.head):
            shape = self.signature(node, graph).returns
            # A wrapped or copied node holds something other than what its function returns.
            wrapped = any(not each.keeps_output for each in self.setup.wrappers_of(node))
            if shape is ANY or wrapped or ref.head in self.setup.flow(graph).handed_to:
                return ANY
        else:
            return ANY
        for part in parts:
            below = shape.part(part)
            if below is None:
                message = f"{str(ref)!r} asks for {part!r}, which {shape.name} does not have."
                return error("unknown-field", ref.path, message, suggest(part, shape.fields))
            shape = below
        return shape
