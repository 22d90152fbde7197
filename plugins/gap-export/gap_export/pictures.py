"""The camera frames, other images and clouds in a trace's values, each at the time that it was made."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_core.errors import BadInput
from gap_core.types import Se3Pose, matrix_to_pose, pose_to_matrix
from gap_export import ros
from gap_export.clock import Clock
from gap_trace.reader import Asset, Slot, Trace, Value

_KINDS = ("rgb", "depth", "mask", "cloud")
_ILL_FORMED = (LookupError, TypeError, ValueError)

_Keys = tuple[str | int, ...]


@attrs.frozen
class _Frame:
    """What a camera saw at one time. A user's own frame may lack its calibration or its pose."""

    at_ns: int
    camera: str
    assets: list[Asset]
    intrinsics: NDArray[np.float64] | None
    pose: Se3Pose | None


@attrs.frozen
class _Result:
    """An image or a cloud that a node made."""

    at_ns: int
    topic: str
    asset: Asset


class Pictures:
    """It finds them all first, and loads one at a time."""

    def __init__(self, traces: Sequence[Trace], clock: Clock) -> None:
        self._clock = clock
        self._found: list[_Frame | _Result] = []
        self._seen_frames: set[tuple[str, ...]] = set()
        self._first_topics: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        self._lost: Counter[str] = Counter()
        slots = {
            (trace, slot.visit, slot.name): slot
            for trace in traces
            for kind in _KINDS
            for slot in trace.slots_with(kind)
        }
        for (trace, _, _), slot in sorted(slots.items(), key=lambda item: item[1].at):
            if value := trace.value(slot):
                self._search(trace, slot, value)
        notes = [(trace, note) for trace in traces for visit in trace.visits for note in visit.notes]
        for trace, note in sorted(notes, key=lambda each: each[1].at):
            for asset in value.assets if (value := trace.note_value(note)) else ():
                self._add_result(["notes", note.kind], asset, note.at)

    def messages(self) -> Iterator[ros.Message]:
        for each in sorted(self._found, key=lambda each: each.at_ns):
            if isinstance(each, _Frame):
                yield from self._frame_messages(each)
            elif (content := self._load(each.asset)) is None:
                continue
            elif each.asset.kind == "cloud":
                yield ros.point_cloud(each.topic, each.at_ns, content["positions"], content.get("colors"))
            else:
                yield ros.image(each.topic, each.at_ns, "", content)

    def gaps(self) -> Iterator[str]:
        """What `messages` had to leave out."""
        if count := self._lost["thinned"]:
            yield f"The trace thinned {count:,} of its images and clouds. A larger --trace-budget-gb keeps more."
        if count := self._lost["unreadable"]:
            yield f"The files of {count:,} of the trace's images and clouds are missing or damaged."

    def _search(self, trace: Trace, slot: Slot, value: Value) -> None:
        of_frames: dict[_Keys, list[Asset]] = defaultdict(list)
        others = []
        for asset in value.assets:
            if asset.at and asset.at[-1] == asset.kind and _is_frame(_part(value.data, asset.at[:-1])):
                of_frames[asset.at[:-1]].append(asset)
            else:
                others.append(asset)
        for keys, assets in of_frames.items():
            if self._is_newly_taken(trace, slot, assets):
                self._add_frame(_part(value.data, keys), assets, self._taken_at(trace, slot, value, keys))
            else:
                others += assets
        for asset in others:
            self._add_result(["nodes", *slot.visit.node.partition("#")[0].split(".")], asset, slot.at)

    def _is_newly_taken(self, trace: Trace, slot: Slot, assets: list[Asset]) -> bool:
        """A camera may give the same colours twice. A script that does so is passing a frame on."""
        identities = tuple(map(_identity, assets))
        is_from_outside = slot.name.startswith("reads.") or _request_of(trace, slot) is not None
        is_known = any(each in self._first_topics for each in identities)
        return identities not in self._seen_frames and (is_from_outside or not is_known)

    def _taken_at(self, trace: Trace, slot: Slot, value: Value, keys: _Keys) -> float:
        """A frame is recorded once it arrives, by when the arm may have moved on. Its joints tell how far."""
        request = _request_of(trace, slot)
        earliest, guess = request.at if request else slot.at, slot.at
        if slot.name.startswith("reads."):
            earliest = guess = slot.event["detail"].get("sampled_at") or slot.at
        with suppress(*_ILL_FORMED):
            joints = _part(value.data, (*keys[:-2], "arms", 0, "joint_state", "positions"))
            return self._clock.when_arm_was_at(joints, earliest, slot.at)
        return float(guess)

    def _add_frame(self, frame: dict[str, Any], assets: list[Asset], taken_at: float) -> None:
        intrinsics = pose = None
        with suppress(*_ILL_FORMED):
            intrinsics = np.array(frame["intrinsics"], float).reshape(3, 3)
        with suppress(*_ILL_FORMED):
            pose = matrix_to_pose(pose_to_matrix(frame["pose"]))
        camera = _word(frame.get("name") or "camera")
        self._found.append(_Frame(self._clock.at_ns(taken_at), camera, assets, intrinsics, pose))
        self._seen_frames.add(tuple(map(_identity, assets)))
        for asset in assets:
            self._first_topics.setdefault(_identity(asset), camera)

    def _add_result(self, place: list[str], asset: Asset, made_at: float) -> None:
        """Not if it is only being passed on, or its topic shows it already."""
        name = asset.name.rpartition(".")[0]
        # Any table of floats is stored as depth, be it a path or a list of scores.
        if asset.kind not in _KINDS or (asset.kind == "depth" and name.count("depth") < 2):
            return
        topic, identity = "/" + "/".join(map(_word, [*place, name])), _identity(asset)
        if self._first_topics.setdefault(identity, topic) == topic and self._latest.get(topic) != identity:
            self._latest[topic] = identity
            self._found.append(_Result(self._clock.at_ns(made_at), topic, asset))

    def _frame_messages(self, frame: _Frame) -> Iterator[ros.Message]:
        at_ns, topic, name = frame.at_ns, f"/cameras/{frame.camera}", f"{frame.camera}_optical"
        images = {each.kind: pixels for each in frame.assets if (pixels := self._load(each)) is not None}
        if frame.pose:
            yield ros.transforms(at_ns, {name: frame.pose})
        if images and frame.intrinsics is not None:
            shape = next(iter(images.values())).shape
            yield ros.camera_info(f"{topic}/camera_info", at_ns, name, frame.intrinsics, shape)
        for kind, pixels in images.items():
            yield ros.image(f"{topic}/{kind}", at_ns, name, pixels)

    def _load(self, asset: Asset) -> Any:
        try:
            return asset.load()
        except BadInput:
            self._lost["thinned" if asset.thinned else "unreadable"] += 1
            return None


def _identity(asset: Asset) -> str:
    """GaP's traces have no digests, and nor have the last moments of a killed run."""
    return asset.digest or str(asset.file)


def _part(data: Any, keys: Iterable[str | int]) -> Any:
    try:
        for key in keys:
            data = data[key]
    except _ILL_FORMED:  # The key was a secret.
        return None
    return data


def _is_frame(data: Any) -> bool:
    return isinstance(data, dict) and ("intrinsics" in data or "pose" in data)


def _request_of(trace: Trace, slot: Slot) -> Slot | None:
    """The request that a tool answered with this value, if one did."""
    if slot.name != "output" and not slot.name.endswith(".response"):
        return None
    return trace.slots(slot.visit).get(re.sub("(output|response)$", "request", slot.name))


def _word(name: object) -> str:
    return re.sub(r"\W", "_", str(name))
