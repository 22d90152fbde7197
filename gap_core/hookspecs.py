"""The hooks that plugins implement.

A plugin is a module in the entry-point group `gap` whose functions are marked `@gap_core.hookimpl`.
Every hook takes no argument, is called once as its plugin loads, and returns a list of plain records.
The records are then used with no pluggy call, in this order:

1. `gap_commands`, `gap_examples` and `gap_connectors`, as the command line is read.
2. `gap_node_executors` and `gap_workflows`, as the workflow is read.
3. `gap_extensions` and `gap_trace_sinks`, as an executor is put together.
4. `gap_validators` and `gap_tools`, as it is checked; then the node kinds compile it.

A plugin can define a hook of its own, in the same style: mark its own implementation `@hookspec` too, and
read what all plugins give with `Plugins.given`.

A plugin that raises, or misspells a hook, gives nothing: `gap plugins list` shows why, and only the runs
that need it fail. When two plugins give one name, using that name is an error that names both.
"""

# mypy: disable-error-code="empty-body"
from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from gap_core.commands import Command, Example
from gap_core.connector import ConnectorFactory
from gap_core.events import TraceSink
from gap_core.extensions import Extension
from gap_core.kinds import NodeKind, NodeWrapper
from gap_core.model import WorkflowPack
from gap_core.replay import ReplayTransport
from gap_core.tools import Tool, ToolPack
from gap_core.validation import Rule

__all__ = ["hookspec"]

hookspec = pluggy.HookspecMarker("gap")


@hookspec
def gap_tools() -> Iterable[Callable[..., Any] | Tool | ToolPack]:
    """Give functions marked `@tool`, or a `ToolPack` that imports them when a run first needs one.

    Names that begin with `robot.` or `sim.` are for connectors alone.
    """


@hookspec
def gap_node_executors() -> Iterable[NodeKind | NodeWrapper]:
    """Give new types of node, or wrappers that add keys and behaviour to existing types."""


@hookspec
def gap_workflows() -> Iterable[WorkflowPack]:
    """Give folders of workflows, which others can use as `PACK/NAME`."""


@hookspec
def gap_validators() -> Iterable[Rule]:
    """Give rules that look at a loaded workflow. All of them run, and any error refuses the run."""


@hookspec
def gap_connectors() -> Iterable[ConnectorFactory]:
    """Give the simulators and arms that `--sim`, `--real` and `gap.connector` can open."""


@hookspec
def gap_trace_sinks() -> Iterable[TraceSink]:
    """Give consumers of a run's events. With none switched on, no event is made."""


@hookspec
def gap_replay_transports() -> Iterable[ReplayTransport]:
    """Give containers for cassettes. The suffix of the file's name chooses one."""


@hookspec
def gap_extensions() -> Iterable[Extension]:
    """Give run options, layers around tool calls and visits, and resources that live for a run or an executor."""


@hookspec
def gap_commands() -> Iterable[Command]:
    """Give subcommands of `gap`."""


@hookspec
def gap_examples() -> Iterable[Example]:
    """Give workflows that `gap new workflow` can start from."""
