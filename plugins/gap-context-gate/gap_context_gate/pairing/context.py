"""Choosing the context that a frame runs with: by header stamps where both have one, and otherwise by data time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from gap_context_gate.cache import HISTORY_S, ContextStore
from gap_context_gate.job import Context, Job
from gap_context_gate.specs import ContextBinding, TransformBinding
from gap_messages.message import Message, Skipped, Unreadable, cannot_decode
from gap_messages.transforms import NoTransform, TransformTree

MAX_LAG_S = 0.2
"""How long after a frame its context may arrive."""
_RECENT_VALUES = 10


class FrameDropped(Exception):
    """A frame cannot be run. `cause` is its key in `JobStatus.drops`."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


def context_of(frame: Message, job: Job, store: ContextStore, tree: TransformTree) -> Context:
    """No stream's value is from after the frame. Raises `FrameDropped` if some is missing, too old or unreadable."""
    _check_readable(frame)
    context: Context = {}
    for name, stream in job.spec.aux.items():
        context[name] = _by_stamp(frame, stream, store) or store.read(stream, frame.time)
        _check_readable(context[name])
    for binding in job.bindings:
        context[binding.input] = _required(frame, binding, store)
    _check_lag(frame, job, store)
    for binding in job.bindings:
        _check_still_sending(frame, context[binding.input], binding, store)
    for transform in job.transforms:
        context[transform.input] = _pose_at(frame, transform, tree)
    return context


def awaits_transform(frame: Message, job: Job, tree: TransformTree) -> bool:
    """Whether a link has yet to reach the frame's stamp."""
    with suppress(NoTransform):  # The frame is then dropped at once.
        return frame.stamp is not None and any(
            tree.newest_stamp(each.frame, each.in_) < frame.stamp for each in job.transforms
        )
    return False


def _pose_at(frame: Message, binding: TransformBinding, tree: TransformTree) -> Message:
    if frame.stamp is None:
        raise FrameDropped(
            "stale", f"{frame.stream!r} has no header stamp at which to look up {binding.name!r}. Stamp it."
        )
    try:
        pose = tree.pose(binding.frame, binding.in_, frame.stamp, binding.max_age_s)
    except NoTransform as fault:
        raise FrameDropped("stale", str(fault)) from None
    return Message(binding.name, frame.time, pose, frame.stamp)


def lagging_context(
    frame: Message, job: Job, store: ContextStore
) -> Iterator[tuple[ContextBinding, Message]]:
    """Each binding whose stream may still send a value from before the frame, with its latest message."""
    if frame.stamp is None:
        return
    for binding in job.bindings:
        latest = store.read(binding.stream, frame.time + MAX_LAG_S) if binding.use_stamps else None
        if latest is None or latest.stamp is None or latest.stamp >= frame.stamp:
            continue
        # With more lag than this it is latched or on another clock, and waiting is no use.
        if _lag_s(latest, frame) < HISTORY_S:
            yield binding, latest


def _required(frame: Message, binding: ContextBinding, store: ContextStore) -> Message:
    stream = binding.stream
    message = store.read(stream, frame.time)
    if binding.use_stamps and frame.stamp is not None:
        latest, message = message, _by_stamp(frame, stream, store)
        if latest and not message:
            raise FrameDropped(
                "stale",
                f"The frame is stamped {frame.stamp:.3f}, and all recent values of {stream!r} are stamped later "
                f"(the last {latest.stamp:.3f}). If their clocks differ, set use_stamps to false.",
            )
    if message is None:
        raise FrameDropped("stale", f"{stream!r} has no value from before the message at {frame.time:.3f}.")
    _check_readable(message)
    if message.value is None:
        raise FrameDropped("stale", f"{stream!r} has had no value since {message.time:.3f}.")
    _check_age(frame, message, binding)
    return message


def _check_lag(frame: Message, job: Job, store: ContextStore) -> None:
    """A stream that is still sending, but later than a frame waits, has the frame's own value yet to come."""
    for binding, latest in lagging_context(frame, job, store):
        lag_s = _lag_s(latest, frame)
        if binding.max_age_s is None and latest.time > frame.time and lag_s > MAX_LAG_S:
            raise FrameDropped(
                "stale",
                f"{binding.stream!r} arrives {lag_s:.3g} s behind the frames, which wait only {MAX_LAG_S:g} s. "
                "If an older value will do, set max_age_s. If their clocks differ, set use_stamps to false.",
            )


def _check_still_sending(
    frame: Message, message: Message | None, binding: ContextBinding, store: ContextStore
) -> None:
    """With no `max_age_s`, an old value is a calibration, unless its stream had been changing as a sensor does."""
    if binding.max_age_s is not None or not binding.use_stamps or message is None:
        return
    if frame.stamp is None or message.stamp is None or (age_s := frame.stamp - message.stamp) <= MAX_LAG_S:
        return
    recent = list(islice(store.newest_first(binding.stream, message.time), _RECENT_VALUES))
    is_overdue = len(recent) == _RECENT_VALUES and message.time - recent[-1].time < min(age_s, HISTORY_S)
    if is_overdue and _content(message) != _content(recent[-1]):
        raise FrameDropped(
            "stale",
            f"{binding.stream!r} was changing quickly, and its last value is {age_s:.3g} s old. "
            "If an older value will do, set max_age_s. If their clocks differ, set use_stamps to false.",
        )


def _content(message: Message) -> str:
    """Its value without the stamp, as text, since it may hold arrays."""
    value = message.value
    return repr(value | {"header": None, "timestamp": None} if isinstance(value, dict) else value)


def _lag_s(message: Message, frame: Message) -> float:
    """How much longer than the frame it took to arrive."""
    assert message.stamp is not None and frame.stamp is not None
    return (message.time - message.stamp) - (frame.time - frame.stamp)


def _by_stamp(frame: Message, stream: str, store: ContextStore) -> Message | None:
    """The value with the latest stamp that is not after the frame's, unless one with no stamp has replaced it."""
    if frame.stamp is None:
        return None
    best, best_stamp = None, -math.inf
    for message in store.newest_first(stream, frame.time + MAX_LAG_S):
        if best and message.time < best.time - MAX_LAG_S:
            break  # Stamps arrive nearly in order. A higher one from long before means that a clock restarted.
        if message.stamp is None:
            is_lost = isinstance(message, Skipped) or isinstance(message.value, Unreadable)
            if not best and (message.time <= frame.time or is_lost):
                return message
        elif best_stamp < message.stamp <= frame.stamp:
            best, best_stamp = message, message.stamp
    return best


def _check_age(frame: Message, message: Message, binding: ContextBinding) -> None:
    if binding.max_age_s is None:
        return
    now, then, hint = frame.time, message.time, ""
    if binding.use_stamps and frame.stamp is not None and message.stamp is not None:
        now, then = frame.stamp, message.stamp
        if now - then > frame.time - message.time + HISTORY_S:
            hint = " If its header stamps are on another clock than the frame's, set use_stamps to false."
    rounding_s = 2 * math.ulp(now)  # A float holds seconds since 1970 only to a quarter of a microsecond.
    if now - then > binding.max_age_s + rounding_s:
        age = f"{now - then:.3g} s old"
        raise FrameDropped(
            "stale", f"{binding.stream!r} is {age}, and max_age_s is {binding.max_age_s:g}.{hint}"
        )


def _check_readable(message: Message | None) -> None:
    if message and isinstance(message.value, Unreadable):
        raise FrameDropped("unreadable", cannot_decode(message))
