"""The bundles of one executor: their tools and their scripts."""

from __future__ import annotations

import functools
import inspect
import logging
import re
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import attrs

from gap_core.connector import RESERVED_PREFIXES
from gap_core.context import NodeContext
from gap_core.errors import BadInput, ToolError
from gap_core.extensions import Setup
from gap_core.findings import Finding, JsonPath, error, listing
from gap_core.kinds import NodeFault
from gap_core.model import Graph, Subgraph
from gap_core.registry import check_prefix, prefix_of
from gap_core.scripts import Scripts
from gap_core.signature import OPEN, signature_of
from gap_core.skills import Skill
from gap_core.tools import Tool, marked_in
from gap_skills.bundles import Bundle, find_bundles

logger = logging.getLogger("gap")

_TOOLS_FILE = "tools.py"
_TOOL_NAME = re.compile(rb"""(?:@(?:\w+\.)*tool\(|name\s*=)\s*["']([\w.-]+)["']""", re.IGNORECASE)


class Library:
    def __init__(self, given: Any, scripts: Scripts) -> None:
        self.bundles = find_bundles(given)
        self.tools: dict[Bundle, list[Tool]] = {}
        self.faults: dict[Bundle, str] = {}
        self._workflow_scripts = scripts
        # All are mounted before any is imported, as they import one another.
        self._scripts = {
            each: scripts.mount(each.package, each.folder) for each in self.bundles if each.supported
        }
        for bundle, own in self._scripts.items():
            try:
                if bundle.fault:
                    raise BadInput(bundle.fault)
                self.tools[bundle] = _tools_of(bundle, own.load(_TOOLS_FILE)) if own.has(_TOOLS_FILE) else []
            except (BadInput, NodeFault) as fault:
                self.faults[bundle] = f"The bundle {bundle.name!r} did not load: {fault}"
        self._lost: dict[str, str] = {}

    def attach(self, setup: Setup) -> None:
        for bundle, tools in self.tools.items():
            setup.tools.add(tools, f"bundle {bundle.name!r}")
        given = {tool.name for tools in self.tools.values() for tool in tools}
        for bundle, fault in self.faults.items():
            logger.warning("%s", fault)
            # In a replay, the cassette answers for the tools of a served bundle.
            if not (setup.offline and bundle.served):
                self._lost.update((name, fault) for name in _declared_names(bundle) if name not in given)
        # An installed tool of the same name must not run in place of the one that the user asked for.
        setup.tools.add([_unavailable(*lost) for lost in self._lost.items()], "a bundle that did not load")
        setup.script_finders.append(self._find_script)

    def lost_tools(self, setup: Setup) -> Iterator[Finding]:
        """A finding for each place where the workflow names a tool of a bundle that did not load."""
        named: list[tuple[JsonPath, Any]] = [
            *(
                (("requires", "tools", index), name)
                for index, name in enumerate(setup.workflow.required_tools)
            ),
            *(
                ((*node.path, "tool"), node.fields.get("tool"))
                for graph in setup.workflow.graphs
                for node in graph.nodes.values()
            ),
        ]
        for path, name in named:
            if isinstance(name, str) and name in self._lost:
                yield error("bad-bundle", path, f"{name!r} is not available.", self._lost[name])

    def _find_script(self, path: str, graph: Graph) -> ModuleType | None:
        skill = graph.skill if isinstance(graph, Subgraph) else None
        bundle = next((each for each in self._scripts if skill in (each.name, each.folder.name)), None)
        if bundle is None:
            return None
        own = self._scripts[bundle]
        if self._workflow_scripts.has(path):
            return self._workflow_scripts.load(path, guest_of=own)
        try:
            return own.load(path)
        except NodeFault as fault:
            message = (
                f"It is not in the workflow's folder, and in the bundle {bundle.name!r}: {fault.message}"
            )
            raise NodeFault(fault.code, fault.field, message, fault.fix) from fault


def _tools_of(bundle: Bundle, module: ModuleType) -> list[Tool]:
    package = module.__package__ or ""

    def is_its_own(member: Any) -> bool:
        """What it imports from another bundle, or from a pack, is not its to give."""
        return f"{member.__module__}.".startswith(f"{package}.")

    tools = [Tool.of(function) for function in marked_in(module) if is_its_own(function)]
    classes = {each for each in vars(module).values() if inspect.isclass(each) and Skill in each.__mro__}
    runnable = {each for each in classes if is_its_own(each) and hasattr(each, "run")}
    leaves = runnable - {base for each in runnable for base in each.__mro__[1:]}
    if len(leaves) > 1:
        raise BadInput(
            f"It has several Skill classes: {listing(sorted(c.__name__ for c in leaves))}. Keep one."
        )
    tools += [_skill_tool(bundle, each) for each in leaves if all(tool.name != bundle.name for tool in tools)]
    for tool in tools:
        check_prefix(tool.name, "It")
    return [
        attrs.evolve(
            tool, streaming=tool.streaming or bundle.streaming, external=tool.external or bundle.served
        )
        for tool in tools
    ]


def _skill_tool(bundle: Bundle, skill: Any) -> Tool:
    @functools.wraps(skill.run)
    def run(*, ctx: NodeContext, **arguments: Any) -> Any:
        state = ctx.run.state
        with ctx.run.shared((skill, "lock"), threading.Lock):
            if skill not in state:
                state[skill] = skill()
        return state[skill].run(ctx, **arguments)

    return Tool(bundle.name, run, signature_of(skill.run, skip=2), bundle.description, takes_context=True)


def _declared_names(bundle: Bundle) -> list[str]:
    """The tools that a bundle which does not import would have given, as far as its text shows."""
    try:
        source = (bundle.folder / _TOOLS_FILE).read_bytes()
    except OSError:
        return []
    names = [name.decode() for name in _TOOL_NAME.findall(source)] + [bundle.name] * (b"Skill)" in source)
    return [name for name in names if prefix_of(name) not in RESERVED_PREFIXES]


def _unavailable(name: str, fault: str) -> Tool:
    def refuse(**arguments: Any) -> None:
        raise ToolError(name, fault)

    return Tool(name, refuse, OPEN, summary="Not available.")
