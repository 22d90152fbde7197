"""Recording: a layer that notes each external call, and saves the cassette as the run ends."""

from __future__ import annotations

import logging
import threading
from contextlib import ExitStack, closing, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import attrs

import gap_codec as codec
from gap_cassette.arguments import summarise
from gap_cassette.cassette import transport_for
from gap_cassette.credentials import stored
from gap_cassette.draft import Draft
from gap_cassette.forks import Witness
from gap_cassette.interfaces import manifest_of, source_fields
from gap_cassette.order import Mark, Order
from gap_cassette.records import VERSION, Ending
from gap_cassette.transport import CassetteWriter
from gap_codec import Raised
from gap_core.context import Call, Frame, NodeContext, Run
from gap_core.errors import BadInput, PipelineError, TaskCancelled, describe
from gap_core.extensions import Setup
from gap_core.tools import Tool

logger = logging.getLogger("gap")

_inside: ContextVar[Run | None] = ContextVar("gap_inside_external_tool", default=None)
"""The run whose external tool this code is a part of. The calls that it makes do not happen on replay."""


def _says_something(field: object, value: Any) -> bool:
    """An empty field is at its default. Leaving those out halves the time to open a cassette."""
    return value not in ((), [], {})


def _moving(call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
    ctx.run.state[Recording].has_moved = True
    return call(ctx, arguments)


class Recorder:
    """What the recordings of one executor share."""

    def __init__(self, setup: Setup, path: Path) -> None:
        self.transport = transport_for(path, setup.plugins)
        self.path = path.resolve()
        self.failed_path = self.path.with_name(f"{self.path.stem}.failed{path.suffix}")
        self.keep_failed = bool(setup.options["keep_failed"])
        self.tools: dict[str, Tool] = {}
        setup.layers.append(self._layer)
        # The first to start is the last to finish, and so sees every way in which the run can fail.
        setup.starters.append(self._start, order=0)
        setup.sink_openers.append(lambda run: run.state[Recording].witness)

    def _start(self, run: Run) -> None:
        for name, _ in run.setup.workflow.named_tools():
            if (tool := run.setup.tools.find(name)) and tool.external:
                self.tools[name] = tool
        try:
            for path in (self.path, self.failed_path) if self.keep_failed else (self.path,):
                if path.exists() and (not path.is_file() or self.transport.is_foreign(path)):
                    raise BadInput(
                        f"{path} is not a cassette, so it is not replaced. Record to another name."
                    )
            run.state[Recording] = Recording(self, run)
        except OSError as fault:
            raise BadInput(
                f"Cannot record to {self.path}: {fault.strerror}. Choose another place."
            ) from fault

    def _layer(self, tool: Tool, call: Call) -> Call:
        if "sim_step" in tool.tags:
            call = partial(_moving, call)
        if not tool.external:
            return call
        self.tools[tool.name] = tool
        optional = Tool.OPTIONAL in tool.tags

        def record(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
            if _inside.get() is ctx.run or (not optional and (ctx.detached or ctx.cancel_token.is_set())):
                return call(ctx, arguments)
            recording: Recording = ctx.run.state[Recording]
            summary = recording.snapshot(tool, arguments)
            outer = _inside.set(ctx.run)
            try:
                result = call(ctx, arguments)
            except (Exception, SystemExit, TaskCancelled) as error:
                cancelled = ctx.cancel_token.is_set() and not optional
                recording.add(ctx, tool, summary, None, error, cancelled)
                raise
            finally:
                _inside.reset(outer)
            recording.add(ctx, tool, summary, result, None)
            return result

        return record


class Recording:
    """One run's cassette. A value that it cannot hold stops a run that has not moved. Other trouble fails it later."""

    def __init__(self, recorder: Recorder, run: Run) -> None:
        self.witness = Witness()
        self.has_moved = False
        self._recorder = recorder
        self._run = run
        self._lock = threading.RLock()
        self._open = True
        self._order, self._count = Order(), 0
        self._trouble: str | None = None
        self._secrets = run.secrets
        self._secrets_at_first = run.secrets.count
        self._files = ExitStack()
        run.on_finish(self._close)
        self._draft, self._writer = self._new_draft()
        run.on_finish(self._finish)

    def _new_draft(self) -> tuple[Draft, CassetteWriter]:
        draft = self._files.enter_context(closing(Draft(self._recorder.path.parent)))
        return draft, self._files.enter_context(closing(self._recorder.transport.writer(draft.path)))

    def _give_up(self, where: str, fault: Exception) -> None:
        reason = str(fault) if isinstance(fault, PipelineError | ValueError) else describe(fault)
        with self._lock:
            if self._open:
                self._trouble = self._secrets.scrub(f"{where}: {reason.rstrip('.')}")
                self._close()
        if not (self.has_moved or isinstance(fault, OSError)):
            self._run.stop(PipelineError(f"{self._recorder.path} cannot be written. {self._trouble}."))

    def snapshot(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        """The arguments as they are now, before the tool can change them."""
        try:
            return self._secrets.redact(summarise(arguments)) if self._open else None
        except Exception as fault:
            self._give_up(f"At the arguments of {tool.name}", fault)

    def add(
        self,
        ctx: Frame,
        tool: Tool,
        arguments: Any,
        result: Any,
        error: BaseException | None,
        cancelled: bool = False,
    ) -> None:
        # A stuck call that returns at last must not be taken for one of a later attempt.
        if not self._open or any(getattr(frame, "left_behind", False) for frame in ctx.lineage()):
            return
        required = Tool.OPTIONAL not in tool.tags
        record = {"tool": tool.name, "at": ctx.address, "arguments": arguments}
        try:
            if cancelled:
                record["cancelled"] = True
            elif error is None:
                codec.encode(result)  # Scrubbing would turn a Counter or a defaultdict into a dict, unseen.
                record["result"] = stored(result, self._secrets)
            else:
                record["error"] = self._scrubbed(Raised.of(error).to_data())
            with self._lock:
                if self._open:
                    if required:
                        record["after"] = self._order.add(ctx, Mark(self._count)).number
                    self._writer.write(record)
                    self._count += 1
        except Exception as fault:
            self._give_up(f"At the result of {tool.name}", fault)
        if required:
            self.witness.count_call(ctx)

    def _scrubbed(self, record: dict[str, Any]) -> dict[str, Any]:
        """A call or an error with no secret in its values, and its own keys and names as they are."""
        scrubbed = dict(record)
        for key in record.keys() - {"tool", "at", "after", "classes"}:
            if key == "error":
                scrubbed[key] = self._scrubbed(record[key])
            else:
                scrubbed[key] = self._secrets.redact(record[key], message="classes" in record)
        return scrubbed

    def _finish(self) -> None:
        recorder, error = self._recorder, self._run.result.error
        began = self._run.sinks or not isinstance(error, BadInput)
        target = recorder.path if error is None else recorder.failed_path
        wanted = error is None or (recorder.keep_failed and began)
        with self._lock:
            try:
                if wanted and self._open:
                    self._save(target, error)
            except Exception as fault:
                self._give_up("While saving it", fault)
            finally:
                self._close()
        if wanted and self._trouble and self._trouble not in str(error):
            raise PipelineError(
                f"The run was not disturbed, but {target} could not be written. {self._trouble}."
            )
        if wanted and error and not self._trouble:
            logger.warning("The failed run is recorded in %s.", target)

    def _save(self, target: Path, error: BaseException | None) -> None:
        header = self._header(error)
        self._writer.finish(header)
        draft = self._draft
        if self._secrets_at_first < self._secrets.count:
            # An earlier call may hold a text that only a later one showed to be a secret.
            with closing(self._recorder.transport.reader(draft.path)) as first:
                draft, writer = self._new_draft()
                for number in range(len(first)):
                    writer.write(self._scrubbed(first.read(number)))
                writer.finish(header)
        draft.publish(target)

    def _header(self, error: BaseException | None) -> dict[str, Any]:
        tools = sorted(self._recorder.tools.copy().items())
        manifests = {name: manifest_of(tool, self._secrets) for name, tool in tools}
        described = {name: attrs.asdict(each, filter=_says_something) for name, each in manifests.items()}
        header = {"version": VERSION, "manifests": described, **source_fields(self._run.setup, manifests)}
        ending = Ending(cuts=self.witness.cuts(), workers=self._run.setup.max_node_workers)
        if error:
            failure = Raised(**self._scrubbed(Raised.of(error).to_data()))
            ending = attrs.evolve(ending, failure=failure, interrupted=not isinstance(error, PipelineError))
        return header | {"ending": attrs.asdict(ending)} if error or ending.cuts else header

    def _close(self) -> None:
        self._open = False
        with suppress(OSError):  # On a full disk, closing a file fails as the write did.
            self._files.close()
