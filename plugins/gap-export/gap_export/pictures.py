"""The camera frames, other images and clouds in a trace's values, each at the time that it was made."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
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
_IN_CAMERA_FRAME = "geometry.depth_to_point_cloud"
"""The one tool whose cloud is not in the world frame."""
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
    frame: str


class Pictures:
    """It finds them all first, and loads one at a time."""

    def __init__(self, traces: Sequence[Trace], clock: Clock) -> None:
        self._clock = clock
        self._found: list[_Frame | _Result] = []
        self._seen_frames: set[tuple[str, ...]] = set()
        self._first_places: dict[str, str] = {}
        """By identity, the topic or the camera's frame in which each first appeared."""
        self._latest: dict[str, str] = {}
        self._lost: Counter[str] = Counter()
        self._slots_of = cache(Trace.slots)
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
            for asset in trace.note_value(note).assets:
                self._add_result(["notes", note.kind], asset, note.at)

    def messages(self) -> Iterator[ros.Message]:
        for each in sorted(self._found, key=lambda each: each.at_ns):
            if isinstance(each, _Frame):
                yield from self._frame_messages(each)
            elif (content := self._load(each.asset)) is None:
                continue
            elif each.asset.kind == "cloud":
                points, colors = content["positions"], content.get("colors")
                yield ros.point_cloud(each.topic, each.at_ns, each.frame, points, colors)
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
        request = self._request_of(trace, slot)
        asked = trace.value(request) if request else None
        given = set(map(_identity, asked.assets if asked else ()))
        # A camera may give the same colours twice. A script that does so is passing a frame on.
        known = given if request or slot.name.startswith("reads.") else self._first_places
        for keys, assets in of_frames.items():
            identities = tuple(map(_identity, assets))
            if identities not in self._seen_frames and not any(each in known for each in identities):
                self._add_frame(_part(value.data, keys), assets, self._taken_at(slot, request, value, keys))
            else:
                others += assets
        place, frame = ["nodes", *slot.visit.node.partition("#")[0].split(".")], ros.WORLD
        if tool := (request or slot).event["detail"].get("tool"):
            place += [str(tool).rpartition(".")[2]] if slot.name.startswith("calls.") else []
            if request and tool == _IN_CAMERA_FRAME:
                frame = self._camera_frame_among(given)
        for asset in others:
            self._add_result(place, asset, slot.at, frame)

    def _request_of(self, trace: Trace, slot: Slot) -> Slot | None:
        """The request that a tool answered with this value, if one did."""
        name, count = re.subn("(output|response)$", "request", slot.name)
        return self._slots_of(trace, slot.visit).get(name) if count else None

    def _camera_frame_among(self, identities: set[str]) -> str:
        places = (self._first_places.get(each, "") for each in identities)
        return min((place for place in places if place.endswith("_optical")), default="unknown_camera")

    def _taken_at(self, slot: Slot, request: Slot | None, value: Value, keys: _Keys) -> float:
        """A frame is recorded once it arrives, by when the arm may have moved on. Its joints tell how far."""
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
            self._first_places.setdefault(_identity(asset), f"{camera}_optical")

    def _add_result(self, place: list[str], asset: Asset, made_at: float, frame: str = ros.WORLD) -> None:
        """Not if it is only being passed on, or its topic shows it already."""
        name = asset.name.rpartition(".")[0]
        # Any table of floats is stored as depth, be it a path or a list of scores.
        if asset.kind not in _KINDS or (asset.kind == "depth" and name.count("depth") < 2):
            return
        topic, identity = "/" + "/".join(map(_word, [*place, name])), _identity(asset)
        if self._first_places.setdefault(identity, topic) == topic and self._latest.get(topic) != identity:
            self._latest[topic] = identity
            self._found.append(_Result(self._clock.at_ns(made_at), topic, asset, frame))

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


def _word(name: object) -> str:
    return re.sub(r"\W", "_", str(name))
