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

from gap_core.api import Scripts
from gap_core.context import NodeContext
from gap_core.errors import BadInput, ToolError
from gap_core.extensions import Setup
from gap_core.findings import Finding, NodeFault, error, listing
from gap_core.model import Graph, Subgraph
from gap_core.skills import Skill
from gap_core.tools import Tool, marked_in, tool
from gap_skills.bundles import Bundle, find_bundles

logger = logging.getLogger("gap")

_TOOLS_FILE = "tools.py"
_TOOL_NAME = re.compile(rb"""(?:@(?:\w+\.)*tool\(|name\s*=)\s*["']([\w.-]+)["']""", re.IGNORECASE)


@attrs.frozen
class BundleCode:
    """What a bundle's tools.py gives."""

    module: ModuleType | None = None
    functions: list[Tool] = attrs.field(factory=list)
    skill: type | None = None
    tools: list[Tool] = attrs.field(factory=list)
    """Those of the functions and of the class, as a run calls them."""


class Library:
    def __init__(self, given: Any, scripts: Scripts) -> None:
        self.bundles = find_bundles(given)
        self.loaded: dict[Bundle, BundleCode] = {}
        self.faults: dict[Bundle, str] = {}
        # All are mounted before any is imported, as they import one another.
        self.scripts = {
            each: scripts.mount(each.package, each.folder) for each in self.bundles if each.supported
        }
        for bundle, own in self.scripts.items():
            try:
                if bundle.fault:
                    raise BadInput(bundle.fault)
                self.loaded[bundle] = (
                    _code_of(bundle, own.load(_TOOLS_FILE)) if own.has(_TOOLS_FILE) else BundleCode()
                )
            except (BadInput, NodeFault) as fault:
                self.faults[bundle] = f"The bundle {bundle.name!r} did not load: {fault}"
        self._unavailable: dict[str, str] = {}

    def report_faults(self) -> None:
        for fault in self.faults.values():
            logger.warning("%s", fault)

    def attach(self, setup: Setup) -> None:
        self.report_faults()
        for bundle, code in self.loaded.items():
            setup.tools.add(code.tools, f"bundle {bundle.name!r}")
        given = {each.name for code in self.loaded.values() for each in code.tools}
        for bundle, fault in self.faults.items():
            # In a replay, the cassette answers for the tools of a served bundle.
            if not (setup.offline and bundle.served):
                self._unavailable.update(
                    (name, fault) for name in _declared_names(bundle) if name not in given
                )
        # An installed tool of the same name must not run in place of the one that the user asked for.
        setup.tools.add(
            [_failing_tool(*each) for each in self._unavailable.items()], "a bundle that did not load"
        )
        setup.script_finders.append(
            lambda path, graph: self._find_script(path, graph, setup.scripts_of(graph))
        )

    def unavailable_tools(self, setup: Setup) -> Iterator[Finding]:
        """A finding for each place where the workflow names a tool of a bundle that did not load."""
        for name, path in setup.workflow.named_tools():
            if name in self._unavailable:
                yield error("bad-bundle", path, f"{name!r} is not available.", self._unavailable[name])

    def _find_script(self, path: str, graph: Graph, workflow_scripts: Scripts) -> ModuleType | None:
        skill = graph.skill if isinstance(graph, Subgraph) else None
        bundle = next((each for each in self.scripts if skill in (each.name, each.folder.name)), None)
        if bundle is None:
            return None
        own = self.scripts[bundle]
        if workflow_scripts.has(path):
            return workflow_scripts.load(path, guest_of=own)
        try:
            return own.load(path)
        except NodeFault as fault:
            message = (
                f"It is not in the workflow's folder, and in the bundle {bundle.name!r}: {fault.message}"
            )
            raise NodeFault(fault.code, fault.field, message, fault.fix) from fault


def _code_of(bundle: Bundle, module: ModuleType) -> BundleCode:
    package = module.__package__ or ""

    def is_defined_here(member: Any) -> bool:
        """A tool that it imports from another bundle, or from a pack, must not register twice."""
        return f"{member.__module__}.".startswith(f"{package}.")

    functions = [Tool.of(function) for function in marked_in(module) if is_defined_here(function)]
    classes = {each for each in vars(module).values() if inspect.isclass(each) and Skill in each.__mro__}
    runnable = {each for each in classes if is_defined_here(each) and hasattr(each, "run")}
    leaves = runnable - {base for each in runnable for base in each.__mro__[1:]}
    if len(leaves) > 1:
        raise BadInput(
            f"It has several Skill classes: {listing(sorted(c.__name__ for c in leaves))}. Keep one."
        )
    skill, tools = next(iter(leaves), None), list(functions)
    if skill and all(each.name != bundle.name for each in tools):
        tools.append(_skill_tool(bundle, skill))
    if reserved := [each.name for each in tools if Tool.is_reserved(each.name)]:
        raise BadInput(
            f"It gives {reserved[0]!r}, but only a connector may give robot.* and sim.*. Rename it."
        )
    tools = [
        attrs.evolve(
            each, streaming=each.streaming or bundle.streaming, external=each.external or bundle.served
        )
        for each in tools
    ]
    return BundleCode(module, functions, skill, tools)


def _skill_tool(bundle: Bundle, skill: Any) -> Tool:
    @functools.wraps(skill.run)
    def run(*, ctx: NodeContext, **arguments: Any) -> Any:
        state = ctx.run.state
        with ctx.run.shared((skill, "lock"), threading.Lock):
            if skill not in state:
                state[skill] = skill()
        return state[skill].run(ctx, **arguments)

    # Its first two parameters are the instance and the context, whatever they are called.
    parameters = list(inspect.signature(skill.run).parameters.values())[2:]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return attrs.evolve(Tool.of(tool(bundle.name, summary=bundle.description)(run)), takes_context=True)


def _declared_names(bundle: Bundle) -> list[str]:
    """The tools that a bundle which does not import would have given, as far as its text shows."""
    try:
        source = (bundle.folder / _TOOLS_FILE).read_bytes()
    except OSError:
        return []
    names = [name.decode() for name in _TOOL_NAME.findall(source)] + [bundle.name] * (b"Skill)" in source)
    return [name for name in names if not Tool.is_reserved(name)]


def _failing_tool(name: str, fault: str) -> Tool:
    def refuse(**arguments: Any) -> None:
        raise ToolError(name, fault)

    return Tool.of(tool(name, summary="Not available.")(refuse))
