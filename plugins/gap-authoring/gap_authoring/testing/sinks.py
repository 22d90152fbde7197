"""What gap relies on in every trace sink."""

from __future__ import annotations

import copy
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gap_authoring.testing.graphs import calling
from gap_core.api import WorkflowExecutor
from gap_core.context import ExecutionResult, NodeContext
from gap_core.errors import NodeExecutionError, TaskCancelled
from gap_core.events import NodeFinished, NodeStarted, Note, Sink, StreamRead
from gap_core.tools import tool

_SECRET = "sesame-4711"
_WAIT_S = 20


class TraceSinkContract:
    """Subclass it as `TestSomething`, and define `options`."""

    def options(self, folder: Path) -> dict[str, Any]:
        """The run options that switch the sink on, writing in `folder`. Add `plugins` if it is not installed."""
        raise NotImplementedError

    def written(self, folder: Path) -> bytes:
        """All that the sink has put out; by default, the files in `folder`."""
        return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())

    def test_it_follows_one_run_after_another(self) -> None:
        with self._executor(lambda ctx: ctx.tool("contract.echo", value=1)) as (executor, _):
            assert all(_followed(executor).success for _ in range(2))

    def test_it_follows_a_run_that_fails(self) -> None:
        with self._executor(lambda ctx: ctx.tool("contract.absent")) as (executor, _):
            assert isinstance(_followed(executor).error, NodeExecutionError)

    def test_it_follows_a_run_that_is_cancelled(self) -> None:
        with self._executor(lambda ctx: executor.cancel()) as (executor, _):
            assert isinstance(_followed(executor).error, TaskCancelled)

    def test_it_takes_events_from_several_threads(self) -> None:
        together = threading.Barrier(4, timeout=_WAIT_S)

        def body(ctx: NodeContext) -> None:
            def chatter(_: object) -> None:
                together.wait()
                for turn in range(10):
                    ctx.tool("contract.echo", value=turn)

            ctx.side_by_side([chatter] * together.parties)

        with self._executor(body) as (executor, _):
            assert _followed(executor).success

    def test_it_takes_any_value_and_changes_none(self) -> None:
        image, cycle = np.ones((20, 20, 3), np.uint8), list[Any]()
        cycle.append(cycle)
        value = {"rgb": image, "odd": [float("nan"), b"\xff", "\ud800[/b]", {1, 2}, object()], 3: cycle}
        before = dict(value)

        def body(ctx: NodeContext) -> Any:
            ctx.run.emit(StreamRead(ctx, "observation_stream", 0, value, 0.0))
            for place in (ctx, None):
                ctx.run.emit(Note(place, "a kind that no sink knows", {"value": value}))
            return ctx.tool("contract.echo", value=value)

        with self._executor(body) as (executor, _):
            assert _followed(executor).success
        unchanged = value.keys() == before.keys() and all(value[key] is before[key] for key in before)
        assert unchanged and (image == 1).all(), "It changed a value that belongs to the run."

    def test_it_keeps_secrets(self) -> None:
        def body(ctx: NodeContext) -> None:
            ctx.tool("contract.echo", value=f"Bearer {_SECRET}", api_key=_SECRET)
            raise PermissionError(f"{_SECRET} was refused")

        with self._executor(body) as (executor, folder):
            _followed(executor)
            written = self.written(folder)
        assert written, "Nothing was written. If the sink writes no file, define `written`."
        assert _SECRET.encode() not in written, "It wrote a secret. Pass values through run.secrets."

    def test_it_takes_events_after_it_is_closed(self) -> None:
        late: list[tuple[Sink, NodeFinished]] = []

        def body(ctx: NodeContext) -> None:
            straggler = copy.copy(ctx)
            straggler.copy, straggler.state = 0, {}
            ctx.run.emit(NodeStarted(straggler))
            finished = NodeFinished(straggler, None, TaskCancelled("This node ignored the stop."))
            late.extend((sink, finished) for sink in ctx.run.sinks)

        with self._executor(body) as (executor, _):
            _followed(executor)
            for sink, event in late:
                sink.handle(event)

    @contextmanager
    def _executor(self, body: Callable[[NodeContext], Any]) -> Iterator[tuple[WorkflowExecutor, Path]]:
        tools = [tool(name="contract.body")(body), _echo]
        with tempfile.TemporaryDirectory() as name:
            options = {"trace": False, **self.options(Path(name))}
            with WorkflowExecutor(calling("contract.body"), tools=tools, **options) as executor:
                assert executor.setup.sink_openers, "These options switch no sink on."
                yield executor, Path(name)


@tool(name="contract.echo")
def _echo(value: Any, api_key: str = "") -> Any:
    return value


def _followed(executor: WorkflowExecutor) -> ExecutionResult:
    result = executor.attempt()
    assert result.trace_error is None, f"The sink raised {result.trace_error}"
    return result
