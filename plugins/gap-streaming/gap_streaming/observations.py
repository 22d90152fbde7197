"""The observation stream: a thread that polls the connector, and the handle that nodes read it through."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from gap_core.context import Frame, Live, Run
from gap_core.errors import BadInput, StreamUnavailable, describe
from gap_core.extensions import Setup
from gap_streaming.reading import Stream
from gap_streaming.rules import OBSERVATIONS, OBSERVATIONS_TYPE, RATE_KEY, checked_rate
from gap_streaming.slot import Sample, Slot

if TYPE_CHECKING:
    from gap_core.types import Observation

logger = logging.getLogger("gap")

READ_TIMEOUT_S = 2.0
OVERDUE_S = 5.0
"""How long after the next poll was due the last one is still read."""
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.1, 1.0
_RESUMING_POLL_S = 0.01
_RATE_VARIABLE = "GAP_OBSERVATION_STREAM_HZ"


class ObservationStream(Live):
    """What `in.observation_stream` gives. Its reads are traced under the node that was handed it."""

    def __init__(self, stream: Stream, frame: Frame, period_s: float) -> None:
        self._stream, self._frame, self._period_s = stream, frame, period_s

    def latest(
        self, timeout: float | None = READ_TIMEOUT_S, max_age_s: float | EllipsisType | None = ...
    ) -> Observation:
        """The newest observation. Until there is one it waits `timeout` seconds, then raises `StreamUnavailable`.

        It raises too for one that is older than `max_age_s`: by default, once a poll is 5 s overdue.
        """
        return self._if_fresh(self._stream.read(self._frame, timeout), max_age_s)

    def latest_with_age(self, timeout: float | None = READ_TIMEOUT_S) -> tuple[Observation, float]:
        """The newest observation, however old, with the seconds since the poll that gave it began."""
        sample = self._stream.read(self._frame, timeout)
        return sample["value"], sample["age_s"]

    def newest(self, frame: Frame) -> Any:
        return self._if_fresh(self._stream.read_once(frame, READ_TIMEOUT_S), ...)

    def _if_fresh(self, sample: Sample, max_age_s: float | EllipsisType | None) -> Observation:
        limit_s = self._period_s + OVERDUE_S if isinstance(max_age_s, EllipsisType) else max_age_s
        if limit_s is not None and sample["age_s"] > limit_s:
            raise StreamUnavailable(
                f"The newest observation is {sample['age_s']:.1f} s old, as polls fail or hang. Check the cameras."
            )
        observation: Observation = sample["value"]
        return observation

    def whole(self, frame: Frame) -> ObservationStream:
        return ObservationStream(self._stream, frame, self._period_s)


def provide(setup: Setup) -> None:
    """Give each run of this executor `in.observation_stream`."""
    # The contact's name cannot be that of a streaming node, since `in` is reserved.
    stream = Stream(OBSERVATIONS, _sample, contact=f"in.{OBSERVATIONS}")
    variable = os.environ.get(_RATE_VARIABLE, "").strip()
    fallback_hz = checked_rate(_RATE_VARIABLE, variable) if variable else setup.options["observation_hz"]

    def start(run: Run) -> None:
        if OBSERVATIONS in run.inputs:
            raise BadInput(
                f"The input {OBSERVATIONS!r} is reserved for the connector's stream. Leave it out."
            )
        period_s = 1 / float(setup.workflow.meta.get(RATE_KEY) or fallback_hz)
        run.inputs[OBSERVATIONS] = ObservationStream(stream, run, period_s)
        if observe := setup.connector and setup.connector.observer():
            _start_polling(run, observe, period_s)

    setup.provided_inputs[OBSERVATIONS] = OBSERVATIONS_TYPE
    setup.starters.append(start)


def _sample(ctx: Frame, timeout_s: float | None) -> Sample:
    slot: Slot = ctx.run.state[ObservationStream]
    return slot.sample(ctx, timeout_s)


def _start_polling(run: Run, observe: Callable[[], Observation], period_s: float) -> None:
    slot = run.state[ObservationStream] = Slot("The observation stream", "The first poll has not returned.")
    done = threading.Event()

    def wait_for_last_poll() -> None:
        # The connector may be closed next, which a poll in progress might not survive.
        if not done.wait(run.setup.grace_s):
            logger.warning("A poll of the observation stream did not return within the grace time.")

    run.start_thread(lambda: _poll(run, observe, period_s, slot), done.set)
    run.on_finish(wait_for_last_poll)


def _poll(run: Run, observe: Callable[[], Observation], period_s: float, slot: Slot) -> None:
    while run.replaying and not run.cancel_token.wait(_RESUMING_POLL_S):
        pass  # The scene of a resumed run is not yet the recorded one.
    pause_s = backoff_s = 0.0
    while not run.cancel_token.wait(pause_s):
        began_at = time.monotonic()
        try:
            slot.publish(observe(), began_at)
        except BaseException as fault:
            reason = describe(fault)
            slot.why_empty = f"The last poll failed: {reason}"
            if not backoff_s and not run.cancel_token.is_set():
                logger.warning("The observation stream is not being updated, as a poll failed: %s", reason)
            pause_s = backoff_s = min(2 * backoff_s or FIRST_BACKOFF_S, LONGEST_BACKOFF_S)
        else:
            pause_s, backoff_s = max(0.0, began_at + period_s - time.monotonic()), 0.0
