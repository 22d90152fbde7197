"""Recording: a layer that notes each external call, and saves the cassette as the run ends."""

from __future__ import annotations

import logging
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

import gap_codec as codec
from gap_cassette.cassette import transport_for
from gap_cassette.matching.arguments import summarise
from gap_cassette.matching.credentials import stored
from gap_cassette.matching.interfaces import header_fields
from gap_cassette.recording.capture import Capture, error_data, scrubbed
from gap_cassette.recording.draft import Draft
from gap_cassette.records import VERSION
from gap_cassette.transport import CassetteWriter
from gap_core.context import Call, Frame, NodeContext, Run
from gap_core.errors import BadInput, PipelineError, describe
from gap_core.extensions import Setup
from gap_core.tools import Tool

logger = logging.getLogger("gap")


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
        setup.sink_openers.append(lambda run: run.state[Recording].cancellations)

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
        return lambda ctx, arguments: ctx.run.state[Recording].call(tool, call, ctx, arguments)


class Recording(Capture):
    """One run's cassette. A value that it cannot hold stops a run that has not moved. Other trouble fails it later."""

    def __init__(self, recorder: Recorder, run: Run) -> None:
        super().__init__(run)
        self.has_moved = False
        self._recorder = recorder
        self._open = True
        self._failure: str | None = None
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
        with self.lock:
            if self._open:
                self._failure = self._secrets.scrub(f"{where}: {reason.rstrip('.')}")
                self._close()
        if not (self.has_moved or isinstance(fault, OSError)):
            self.run.stop(PipelineError(f"{self._recorder.path} cannot be written. {self._failure}."))

    def before(self, ctx: Frame, tool: Tool, arguments: dict[str, Any]) -> Any:
        try:
            return self._secrets.redact(summarise(arguments)) if self._open else None
        except Exception as fault:
            self._give_up(f"At the arguments of {tool.name}", fault)

    def after(self, ctx: Frame, tool: Tool, call: dict[str, Any]) -> None:
        if not self._open:
            return
        try:
            if "result" in call:
                codec.encode(call["result"])  # Scrubbing would turn a Counter into a dict, unseen.
                call["result"] = stored(call["result"], self._secrets)
            elif "error" in call:
                call["error"] = error_data(call["error"], self._secrets)
            with self.lock:
                if self._open:
                    self._writer.write(call | self.place(ctx, tool))
        except Exception as fault:
            self._give_up(f"At the result of {tool.name}", fault)

    def _finish(self) -> None:
        recorder, error = self._recorder, self.run.result.error
        began = self.run.sinks or not isinstance(error, BadInput)
        target = recorder.path if error is None else recorder.failed_path
        wanted = error is None or (recorder.keep_failed and began)
        with self.lock:
            try:
                if wanted and self._open:
                    self._save(target, error)
            except Exception as fault:
                self._give_up("While saving it", fault)
            finally:
                self._close()
        if wanted and self._failure and self._failure not in str(error):
            raise PipelineError(
                f"The run was not disturbed, but {target} could not be written. {self._failure}."
            )
        if wanted and error and not self._failure:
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
                    writer.write(scrubbed(first.read(number), self._secrets))
                writer.finish(header)
        draft.publish(target)

    def _header(self, error: BaseException | None) -> dict[str, Any]:
        tools = dict(sorted(self._recorder.tools.copy().items()))
        header = {"version": VERSION, **header_fields(self.run.setup, tools, self._secrets)}
        ending = self.ending(error)
        return header | {"ending": attrs.asdict(ending)} if error or ending.cuts else header

    def _close(self) -> None:
        self._open = False
        with suppress(OSError):  # On a full disk, closing a file fails as the write did.
            self._files.close()
