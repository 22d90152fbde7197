"""The seam that every tool call passes through: trace, argument matching, the plugins' layers, the function."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence, Sized
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from gap_core.errors import ToolError
from gap_core.events import CallFinished, CallStarted
from gap_core.findings import listing
from gap_core.secrets import GLANCE, is_secret_key
from gap_core.signature import OPEN, Signature
from gap_core.tools import Tool

if TYPE_CHECKING:
    from gap_core.context import Frame, NodeContext
    from gap_core.registry import Registry

logger = logging.getLogger("gap")

CONTACT = "contact"
"""The tag of what `Dispatcher.contact` passes through the layers. Its `ctx` may be any `Frame`."""
OPTIONAL = "optional"
"""The tag of a contact that a run may make or not, by its options. On replay an unrecorded one answers None."""
ABSENT = "absent"
"""The tag of what stands in for a tool that nothing provides, so that the layers see its calls fail."""

Call = Callable[["NodeContext", dict[str, Any]], Any]
Layer = Callable[[Tool, Call], Call]
"""Wraps the calls of one tool, once for each executor. It returns the call unchanged to leave a tool alone."""


class Chain(NamedTuple):
    call: Call
    needs_context: bool
    """If not, it may be handed a plain `Frame`."""


class Dispatcher(dict[str, Call]):
    """Maps a tool's name to what `ctx.tool` calls. Each chain is put together on first use."""

    def __init__(self, tools: Registry, layers: Sequence[Layer], sinks: Sized) -> None:
        """Extensions go on adding to all three until the first call is put together."""
        self._tools, self._layers, self._sinks = tools, layers, sinks
        self._layered: dict[str, Chain] = {}
        self._warned: set[tuple[str, str]] = set()

    def __missing__(self, name: str) -> Call:
        self._tools.prepare(name)
        tool = self._tools.find(name) or _absent(name, self._tools.advice(name))
        call, match = self._through_layers(tool).call, self.matcher(name, tool.signature)

        def matched(ctx: NodeContext, given: dict[str, Any]) -> Any:
            response = call(ctx, match(given))
            ctx.run.secrets.learn(response, most=GLANCE)  # The script may put a part of it in an error.
            return response

        return self.setdefault(name, self._traced(name, matched, own=False))

    def for_node(self, tool: Tool) -> Chain:
        """The call of a tool node, whose arguments are already matched."""
        call, needs_context = self._through_layers(tool)
        return Chain(self._traced(tool.name, call, own=True), needs_context)

    def contact(
        self, name: str, function: Callable[..., Any], *, optional: bool = False
    ) -> Callable[[Frame, dict[str, Any]], Any]:
        """Route a reading of the outside world that is no tool call, such as a stream's, through the layers.

        They see an external tool tagged `contact`, so a cassette records it and a replay never calls
        `function(ctx=frame, **arguments)`. Its value must suit `gap_core.codec`. Call this while compiling or later.
        """
        tool = Tool(
            name,
            function,
            OPEN,
            tags=(CONTACT, OPTIONAL) if optional else (CONTACT,),
            external=True,
            takes_context=True,
        )
        return cast("Callable[[Frame, dict[str, Any]], Any]", self._through_layers(tool).call)

    def _through_layers(self, tool: Tool) -> Chain:
        if tool.name not in self._layered:
            call = innermost = invoker(tool.function, tool.signature, takes_context=tool.takes_context)
            for layer in reversed(self._layers):
                call = layer(tool, call)
            self._layered.setdefault(tool.name, Chain(call, tool.takes_context or call is not innermost))
        return self._layered[tool.name]

    def _traced(self, name: str, call: Call, *, own: bool) -> Call:
        def traced(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
            emit = ctx.run.emit
            emit(started := CallStarted(ctx, name, arguments, own))
            try:
                response = call(ctx, arguments)
            except BaseException as fault:
                emit(CallFinished(started, None, fault))
                raise
            emit(CallFinished(started, response, None))
            return response

        return traced if self._sinks else call

    def matcher(self, callee: str, signature: Signature) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """A function that drops the keywords that `callee` does not take, and refuses a typo or a gap."""
        accepted, required = signature.parameters.keys(), set(signature.missing(()))

        def match(arguments: dict[str, Any]) -> dict[str, Any]:
            given = arguments.keys()
            if given >= required and (signature.takes_any or given <= accepted):
                return arguments
            extra = signature.extra(given)
            for name, meant in extra.items():
                if meant:
                    raise ToolError(callee, f"It has no parameter {name!r}. Did you mean {meant!r}?")
            if missing := signature.missing(given):
                raise ToolError(callee, f"It needs {listing(missing)}.")
            for name in extra:
                if (callee, name) not in self._warned:
                    self._warned.add((callee, name))
                    logger.warning("%s does not take %r, so that argument is dropped.", callee, name)
            return {name: value for name, value in arguments.items() if name not in extra}

        return match


def _absent(name: str, advice: str) -> Tool:
    def refuse(**arguments: Any) -> Any:
        raise ToolError(name, f"Nothing provides this tool. {advice}")

    return Tool(name, refuse, OPEN, tags=(ABSENT,), external=True)


def invoker(function: Callable[..., Any], signature: Signature, *, takes_context: bool) -> Call:
    """The innermost call of a tool or script. It is the last point at which a stopped run is refused."""
    may_get_secrets = signature.takes_any or any(map(is_secret_key, signature.parameters))

    def invoke(ctx: Frame, arguments: dict[str, Any]) -> Any:
        if ctx.cancel_token.reason is not None:
            ctx.cancel_token.raise_if_set()
        if may_get_secrets and any(map(is_secret_key, arguments)):
            ctx.run.secrets.learn(arguments)
        try:
            result = function(ctx=ctx, **arguments) if takes_context else function(**arguments)
            # Only the result tells: a plain function may hand on a coroutine, or run the one that it wraps.
            if type(result) is not CoroutineType:
                return result
            from gap_core.coroutines import result_of

            return result_of(result, ctx)
        except BaseException:
            ctx.run.secrets.learn(arguments)
            raise

    return invoke
