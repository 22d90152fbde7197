"""The chain that every tool call passes through: trace, argument matching, the plugins' layers, the function."""

import inspect
import os
import threading
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any

from gap_core._calls.arguments import Matcher, accepted, check_strictly
from gap_core._engine.ownership import Ownership
from gap_core.connector import Connector
from gap_core.context import Call
from gap_core.errors import BadInput, TaskCancelled, ToolError
from gap_core.events import CallFinished, CallStarted
from gap_core.extensions import Setup
from gap_core.tools import GENERATOR_ADVICE, Tool

_HALT_S = 15.0
"""How long a cancelled motion may take to return. A real arm brakes well within it."""
_MOST_SCANNED = 500
"""How many entries are searched for credentials, where nothing else has to read them all."""


class Dispatcher(dict[str, Call]):
    """Maps a tool's name to what `ctx.tool` calls. Each chain is put together on first use."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.matcher, self.process = setup, Matcher(), os.getpid()
        self.ownership = Ownership.of(setup.connector) if setup.connector else None
        self._chains: dict[str, Call] = {}

    def __missing__(self, name: str) -> Call:
        tools = self.setup.tools
        tools.prepare(name)
        tool = tools.find(name) or _absent(name, tools.advice(name))
        call, match = self._chain(tool), partial(self.matcher.match, name, accepted(tool), tool.is_strict)

        traced = self._traced(name, lambda ctx, given: call(ctx, match(given)), own=False)

        def call_by_name(ctx: Any, arguments: dict[str, Any]) -> Any:
            # The script may put a part of either in an error.
            ctx.run.secrets.learn(arguments, given=True, most=_MOST_SCANNED)
            ctx.run.secrets.learn(response := traced(ctx, arguments), most=_MOST_SCANNED)
            return response

        return self.setdefault(name, call_by_name)

    def for_node(self, tool: Tool) -> Call:
        """The call of a tool node, whose arguments are already matched."""
        return self._traced(tool.name, self._chain(tool), own=True)

    def contact(self, name: str, function: Callable[..., Any], optional: bool) -> Call:
        tags = (Tool.CONTACT, Tool.OPTIONAL) if optional else (Tool.CONTACT,)
        return self._chains.get(name) or self._chain(
            Tool(name, function, tags=tags, external=True, takes_context=True)
        )

    def _chain(self, tool: Tool) -> Call:
        if tool.name not in self._chains:
            call = invoker(tool)
            if tool.from_connector and self.ownership:
                call = self.ownership.layer(tool, call)
            if "sim_step" in tool.tags:
                call = partial(_as_motion, tool.name, call)
            if Tool.REAL in tool.tags:
                call = partial(_unless_simulated, tool.name, call)
            call = self._layered(tool, call)
            self._chains.setdefault(tool.name, partial(_strictly, tool, call) if tool.is_strict else call)
        return self._chains[tool.name]

    def _layered(self, tool: Tool, call: Call) -> Call:
        if tool.external or tool.tags:
            call = partial(_through_parent, tool, call)
        for layer in reversed([*self.setup.layers]):
            call = layer(tool, call)
        return call

    def _traced(self, name: str, call: Call, *, own: bool) -> Call:
        def traced(ctx: Any, arguments: dict[str, Any]) -> Any:
            emit = ctx.run.emit
            emit(started := CallStarted(ctx, name, arguments, own))
            try:
                response = call(ctx, arguments)
            except BaseException as fault:
                emit(CallFinished(started, None, fault))
                raise
            emit(CallFinished(started, response, None))
            return response

        return traced if self.setup.sink_openers else call


def _absent(name: str, advice: str) -> Tool:
    def refuse(**arguments: Any) -> Any:
        raise ToolError(name, f"Nothing provides this tool. {advice}")

    return Tool(name, refuse, tags=(Tool.ABSENT,), external=True)


def _strictly(tool: Tool, call: Call, ctx: Any, arguments: dict[str, Any]) -> Any:
    return call(ctx, check_strictly(tool, arguments))


def _through_parent(tool: Tool, call: Call, ctx: Any, arguments: dict[str, Any]) -> Any:
    """A child run's call passes its parent's layers too, so that the same guards and cassette hold for it."""
    if tool.external and ctx.run.dispatcher.process != os.getpid():
        raise ToolError(
            tool.name, "A forked process cannot call it, as it would share its parent's connection."
        )
    if (caller := ctx.run.caller) is None:
        return call(ctx, arguments)
    seen_from_parent = caller.moved(
        parent=caller if caller.detached else ctx,
        cancel_token=ctx.cancel_token,
        in_recovery=getattr(ctx, "in_recovery", False),
        _address=f"{caller.address}/{ctx.address}",
    )
    return caller.run.dispatcher._layered(tool, lambda _, given: call(ctx, given))(
        seen_from_parent, arguments
    )


def _unless_simulated(name: str, call: Call, ctx: Any, arguments: dict[str, Any]) -> Any:
    """Whoever runs a simulator expects nothing real to move. It lies inside the layers, so a replay never gets here."""
    runs = list(dict.fromkeys(frame.run for frame in ctx.lineage()))
    is_allowed = any(run.setup.options["allow_real_tools"] for run in runs)
    if not is_allowed and any(_is_simulator(run.setup.connector) for run in runs):
        refusal = (
            f"Node {ctx.node_id!r} was stopped at {name}, which acts on the real world, as this run is simulated. "
            "Replace the tool with --tools FILE.py, or pass --allow-real-tools to let it act."
        )
        runs[-1].stop(BadInput(refusal))  # A stop, so that no script or `on_error` can catch it.
        raise TaskCancelled(refusal)
    return call(ctx, arguments)


def _is_simulator(connector: Connector | None) -> bool:
    opened_as = getattr(connector, "opened_as", None)
    return getattr(connector, "simulated", False) or bool(opened_as and opened_as[0] == "sim")


def _as_motion(name: str, call: Call, ctx: Any, arguments: dict[str, Any]) -> Any:
    """While the call is under way, whatever cancels it must wait for it before another route runs."""
    returned = threading.Event()

    def wait() -> None:
        give_up_at = time.monotonic() + _HALT_S
        ctx.run.wait_for(returned, lambda: time.monotonic() > give_up_at)
        if not returned.is_set():
            raise ToolError(
                name, "It was told to halt and has not returned, so nothing else may move the arm."
            )

    ctx.on_halt(wait)
    try:
        return call(ctx, arguments)
    finally:
        returned.set()
        ctx.run.halts.pop(wait, None)


def invoker(tool: Tool) -> Call:
    """The innermost call of a tool or script. It is the last point at which a stopped run is refused."""
    function, takes_context = tool.function, tool.takes_context

    def invoke(ctx: Any, arguments: dict[str, Any]) -> Any:
        if ctx.cancel_token.reason is not None and Tool.OPTIONAL not in tool.tags:
            ctx.cancel_token.raise_if_set()
        try:
            result = function(ctx=ctx, **arguments) if takes_context else function(**arguments)
            # Only the result tells: a plain function may hand on a coroutine, or run the one that it wraps.
            return result if type(result) is dict else _settled(result, tool, ctx)
        except BaseException as fault:
            if _quits_debugger(fault):
                stop = TaskCancelled("The debugger was quit.")
                [*ctx.lineage()][-1].stop(stop)
                raise stop from fault
            raise

    return invoke


def _settled(result: Any, tool: Tool, ctx: Any) -> Any:
    while inspect.isawaitable(result):
        from gap_core._engine.coroutines import result_of

        result = result_of(result, ctx)
    if isinstance(result, Generator | AsyncGenerator):
        raise ToolError(tool.name, GENERATOR_ADVICE)
    return result


def _quits_debugger(fault: BaseException) -> bool:
    """From Python 3.14 on, pdb may quit by `sys.exit`."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(fault.__traceback__))
    return type(fault).__name__ == "BdbQuit" or (isinstance(fault, SystemExit) and "pdb" in modules)
