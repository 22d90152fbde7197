"""On a route to failure a streaming node may go on watching, but its first motion ends it."""

from typing import Any

from gap_core.context import Branch, Call, CancelToken, NodeContext
from gap_core.tools import Tool

_REASON = "The run has taken a route to failure."


class Brake:
    def __init__(self) -> None:
        self.applied = CancelToken()

    def fit(self, branch: Branch) -> None:
        branch.state[Brake] = self
        branch.on_halt(self.applied.cancel)


def braking(tool: Tool, call: Call) -> Call:
    """A layer around tool calls."""

    def move(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        stream = next((frame for frame in ctx.lineage() if Brake in frame.state), None)
        if stream is None:
            return call(ctx, arguments)
        with stream.state[Brake].applied.on_cancel(lambda: stream.cancel_token.cancel(_REASON)):
            return call(ctx, arguments)

    return move if "sim_step" in tool.tags else call
