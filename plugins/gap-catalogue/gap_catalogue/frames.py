"""Frames to teach from: taken live, read from a trace, and kept in a file."""

from __future__ import annotations

import functools
import json
import operator
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_catalogue.kernels import Array
from gap_catalogue.npz import opened_npz
from gap_catalogue.views import views_of
from gap_core.errors import BadInput, PlanningFailed, ToolError
from gap_core.findings import suggest
from gap_core.types import CameraFrame, matrix_to_pose, pose_to_matrix
from gap_trace.reader import open_trace

__all__ = ["frames_in_trace", "load_frames", "look_round", "save_frames"]

_VERSION = 1
_ON_HAND_M = 0.25


def look_round(
    robot: Any,
    point: Sequence[float] | Array,
    *,
    distance_m: float = 0.25,
    bearings_deg: Sequence[float] = (30, 90, 150, 210, 270, 330),
    tilt_deg: float = 45,
) -> list[CameraFrame]:
    """Move the arm so that its camera looks at a point from above, and then from each bearing that it can reach.

    Bearings are anticlockwise from +x. The fingertips keep about `distance_m` from the point.
    """
    hand = _hand_of(robot)
    cameras = robot.get_observation()["cameras"]
    mounts = {frame["name"]: np.linalg.inv(hand) @ pose_to_matrix(frame["pose"]) for frame in cameras}
    camera, mount = min(mounts.items(), key=lambda each: np.linalg.norm(each[1][:3, 3]))
    if np.linalg.norm(mount[:3, 3]) > _ON_HAND_M:
        raise BadInput("No camera is on the hand, so moving the arm gives no other view.")
    level = Rotation.align_vectors([(0, 0, -1)], [(hand @ mount)[:3, 2]])[0].as_matrix() @ hand[:3, :3]
    frames: list[CameraFrame] = []
    refusals = []
    for bearing, tilt in np.radians([(0, 0), *((each, tilt_deg) for each in bearings_deg)]):
        target = np.eye(4)
        target[:3, :3] = (
            Rotation.from_rotvec(tilt * np.array([-np.sin(bearing), np.cos(bearing), 0])).as_matrix() @ level
        )
        target[:3, 3] = point - target[:3, :3] @ (distance_m * mount[:3, 2] + mount[:3, 3] * (1, 1, 0))
        before = _hand_of(robot)
        try:
            robot.go_to_pose(matrix_to_pose(target), tolerance=0.01)
        except (PlanningFailed, ToolError) as fault:
            # A motion that is refused does not begin. One that fails on the way has hit something.
            if np.allclose(_hand_of(robot), before, atol=0.002):
                refusals.append(fault)
                continue
            raise
        frames += [frame for frame in robot.get_observation()["cameras"] if frame["name"] == camera]
    if not frames:
        raise BadInput(f"The arm took no view round that point. {refusals[0]}") from refusals[0]
    return frames


def _hand_of(robot: Any) -> Array:
    return pose_to_matrix(robot.get_ee_pose()["pose"])


def frames_in_trace(folder: str | os.PathLike[str], visits: Sequence[str] = ()) -> list[CameraFrame]:
    """The frames that these visits saw, or else those of the first value that holds any."""
    trace = open_trace(folder)
    ids = {visit.address: visit.id for visit in trace.visits}
    for address in visits:
        if address not in ids:
            raise BadInput(f"The trace {folder} has no visit {address!r}. {suggest(address, ids)}")
    chosen = [ids[address] for address in visits]
    frames: list[CameraFrame] = []
    for slot in trace.slots_with("depth"):
        if (slot.visit.id in chosen if chosen else not frames) and (value := trace.value(slot)):
            for asset in value.assets:
                if asset.at and asset.at[-1] in ("rgb", "depth"):
                    functools.reduce(operator.getitem, asset.at[:-1], value.data)[asset.at[-1]] = asset.load()
            frames += _frames_within(value.data)
    if not frames:
        raise BadInput(
            f"The trace {folder} has no camera frame there. Name a visit that calls robot.get_observation."
        )
    return list(dict(zip(views_of(frames), frames, strict=True)).values())


def _frames_within(value: Any) -> Iterator[CameraFrame]:
    if isinstance(value, dict) and value.keys() >= {"rgb", "depth", "intrinsics", "pose"}:
        yield cast(CameraFrame, value)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _frames_within(each)


def save_frames(file: str | os.PathLike[str], frames: Sequence[CameraFrame]) -> None:
    """Write frames to an `.npz` file."""
    cameras = [
        {
            "name": frame.get("name", ""),
            "intrinsics": np.asarray(frame["intrinsics"]).tolist(),
            "pose": frame["pose"],
        }
        for frame in frames
    ]
    arrays: dict[str, Any] = {"index": json.dumps({"version": _VERSION, "cameras": cameras})}
    for number, frame in enumerate(frames):
        arrays |= {f"rgb_{number}": frame["rgb"], f"depth_{number}": frame["depth"]}
    with Path(file).open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def load_frames(file: str | os.PathLike[str]) -> list[CameraFrame]:
    with opened_npz(file, "Take views with `gap teach views`.") as stored:
        index = json.loads(stored["index"].item())
        if index["version"] != _VERSION:
            raise BadInput(
                f"{file} has version {index['version']!r:.40}, and this gap reads version {_VERSION}. "
                "Upgrade gap-catalogue."
            )
        return [
            {
                "name": camera["name"],
                "rgb": stored[f"rgb_{number}"],
                "depth": stored[f"depth_{number}"],
                "intrinsics": np.array(camera["intrinsics"]),
                "pose": camera["pose"],
            }
            for number, camera in enumerate(index["cameras"])
        ]
