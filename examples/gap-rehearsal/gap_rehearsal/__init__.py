"""The hooks of gap-rehearsal."""

from collections.abc import Callable

from gap_core import hookimpl
from gap_core.connector import ConnectorFactory
from gap_core.context import NodeContext
from gap_core.events import TraceSink
from gap_core.kinds import NodeKind
from gap_core.replay import ReplayTransport
from gap_core.tools import marked_in, tool
from gap_core.validation import Rule
from gap_rehearsal import nodes, timings
from gap_rehearsal.paper_arm import PaperArm
from gap_rehearsal.zip_cassette import ZipReader, ZipWriter


@tool(name="rehearsal.wait")
def wait(ctx: NodeContext, seconds: float) -> None:
    """Pause, unless the node is cancelled."""
    ctx.sleep(seconds)


@hookimpl
def gap_tools() -> list[Callable[..., None]]:
    return [wait]


@hookimpl
def gap_node_executors() -> list[NodeKind]:
    return [nodes.FALLBACK]


@hookimpl
def gap_validators() -> list[Rule]:
    return [Rule("rehearsal-options", nodes.check_options)]


@hookimpl
def gap_connectors() -> list[ConnectorFactory]:
    return [ConnectorFactory("paper", "sim", lambda target: PaperArm(), tools=lambda: marked_in(PaperArm))]


@hookimpl
def gap_trace_sinks() -> list[TraceSink]:
    return [timings.SINK]


@hookimpl
def gap_replay_transports() -> list[ReplayTransport]:
    return [ReplayTransport(".zip", ZipWriter, ZipReader)]
