"""`resume=TRACE`: replay a trace as far as one visit, put the connector back, and go on live."""

from __future__ import annotations

import logging
import os
import shlex
from collections import deque
from contextlib import closing
from typing import Any

from gap_cassette.cassette import Cassette
from gap_cassette.replay.takeover import Handover, Takeover
from gap_core.cli.output import complain
from gap_core.context import NodeContext, Run
from gap_core.errors import BadInput
from gap_core.events import Note
from gap_core.extensions import Setup
from gap_debug.resume_point import ResumePoint, resume_point
from gap_trace.recorder.sink import copy_state, keep_state
from gap_trace.recording import Origin, Record, Recording, Tape

logger = logging.getLogger("gap")


def attach(setup: Setup) -> None:
    path, address = setup.options["resume"], setup.options["resume_from"]
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise BadInput(f"resume is {path!r:.80}. Give the folder of a trace.")
    if not isinstance(address, str | None):
        raise BadInput(f"resume_from is {address!r:.80}. Give a visit's address, such as 'grasp@1/close@0'.")
    if setup.offline:
        raise BadInput("Give resume or replay, not both.")
    recording = setup.cleanup.enter_context(closing(Recording(os.path.expanduser(path))))  # noqa: PTH111
    point, origin = resume_point(recording, address), recording.origin
    cassette = Cassette(recording.name, reader=Tape(recording, point.calls, point.until))
    setup.assume(anchored(origin.options, origin))
    if setup.connector is None and origin.connector:
        kind, target, options = connector_of(recording)
        setup.connect(setup.cleanup.enter_context(setup.plugins.open_connector(kind, target, **options)))
    Takeover(setup, cassette, _Resumption(recording, point).handover())
    if setup.entry == "cli":
        complain(f"Resuming {recording.name} at {point.visit.address}.", label="")
    if point.midway:
        logger.warning(
            "The motions that were made after %s began are not repeated. To run it from its start, give --from.",
            point.visit.address,
        )


def connector_of(recording: Recording) -> tuple[str, str, dict[str, Any]]:
    """The kind, the target and the options that open the recorded run's connector."""
    origin = recording.origin
    if origin.opened_as is None:
        raise BadInput(
            f"The run of {recording.name} had a {origin.connector} that its program made. "
            "Give one: gap.execute(graph, connector, resume=TRACE)."
        )
    kind, target, options = origin.opened_as
    return kind, _anchored(target, origin) if "." in target else target, anchored(options, origin)


def anchored(options: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """The recorded options, with their paths made to hold in this working folder."""
    return {name: _anchored(value, origin) for name, value in options.items()}


def _anchored(value: Any, origin: Origin) -> Any:
    if isinstance(value, list):
        return [_anchored(each, origin) for each in value]
    if not (isinstance(value, str) and value) or origin.cwd == os.getcwd():  # noqa: PTH109
        return value
    there = os.path.join(origin.cwd, value)  # noqa: PTH118
    # A nodeset's settings follow its path, after a comma.
    return there if any(map(os.path.exists, (there, there.partition(",")[0]))) else value


class _Resumption:
    def __init__(self, recording: Recording, point: ResumePoint) -> None:
        self._recording, self._point = recording, point
        self._states = [recording.state(record) for record in point.states[:1]]

    def handover(self) -> Handover:
        point = self._point
        begun = (
            v for v in self._recording.trace.visits if v.started_at <= point.until or v.address in point.ended
        )
        return Handover(
            point.visit.address,
            point.midway,
            {visit.address: visit.address in point.ended for visit in begun},
            [call.address for call in point.calls if call.after is not None],
            self._replayed,
            self._go_live,
            self._refusal,
        )

    def _replayed(self, run: Run, number: int) -> None:
        """The new trace gets the recorded states, so that it can be resumed from its replayed part too."""
        states = (record for record in self._recording.records if record.state)
        due: deque[Record] = run.shared(_Resumption, lambda: deque(states))
        while due and due[0].line <= self._point.calls[number].line:
            copy_state(run, self._recording, due.popleft())

    def _go_live(self, ctx: NodeContext) -> None:
        run, point = ctx.run, self._point
        if (connector := run.setup.connector) and self._states:
            ctx.take_connector()
            try:
                connector.restore(self._states[0])
            except BadInput as refusal:
                if not any(self._is_in(ctx, record) for record in point.states[1:]):
                    raise BadInput(f"{self._cannot()} {refusal}") from refusal
            keep_state(run, connector.snapshot())
        elif any(call.moves and call.connector for call in point.calls):
            logger.warning("The connector takes no snapshots, so nothing has checked where the arm is.")
        run.emit(Note(None, "resumed", {"trace": self._recording.trace.folder, "at": point.visit.address}))

    def _is_in(self, ctx: NodeContext, record: Record) -> bool:
        try:
            ctx.run.setup.connector.restore(self._recording.state(record))  # type: ignore[union-attr]
        except BadInput:
            return False
        return True

    def _cannot(self) -> str:
        return f"Cannot resume {self._recording.name} at {self._point.visit.address}."

    def _refusal(self, how: str, address: str) -> BadInput:
        return BadInput(
            f"{self._cannot()} The workflow now departs from the recording before that: {how} "
            f"Undo that change, or resume earlier, with --from {shlex.quote(address)}."
        )
