"""A real cell's cameras: ROS 2 images and calibrations."""

from __future__ import annotations

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from gap_core.types import Observation, Se3Pose, matrix_to_pose
from gap_messages.message import Message
from gap_robot_connector.arm import CLOSED, TICK_S, Arm, Array, Refused
from gap_robot_connector.real.cell import CellCamera, RealCell
from gap_robot_connector.real.frames import frame_of

_MIN_AGE_S, _MAX_AGE_S = -0.02, 1.0
"""An image that is younger or older on arrival was stamped by a clock that disagrees with ours."""
_SAME_MOMENT_S = 0.005
_MAX_IMAGES = 64
"""Of one topic, while its partner is awaited."""

_Images = defaultdict[str, deque[Message]]


class Link(Protocol):
    """What carries the topics."""

    def subscribe(
        self, stream: str, deliver: Callable[[Message], object], *, last_value: bool = False
    ) -> None: ...

    def close(self) -> None: ...


class Cameras:
    def __init__(
        self, cell: RealCell, check_topic: Callable[[str], object], connect: Callable[[], Link]
    ) -> None:
        """A cell with no cameras connects to nothing."""
        self._cameras = cell.cameras
        self._timeout_s = cell.camera_timeout_s
        self._changed = threading.Condition()
        self._closed = False
        self._pairs = [(each.rgb, each.depth) for each in cell.cameras]
        self._image_topics = sorted({topic for pair in self._pairs for topic in pair})
        self._calibrations = {each.camera_info: Message(each.camera_info, 0, None) for each in cell.cameras}
        """A value is None until a calibration arrives. An uncalibrated camera's zeros decode as None too."""
        self._ages_s: dict[str, float] = {}
        """How old each topic's last image was on arrival."""
        self._waiting: dict[object, tuple[float, _Images]] = {}
        """For each call of `wait`, when it began and the images that it has."""
        for topic in (*self._image_topics, *self._calibrations):
            check_topic(topic)
        self._link = link = connect() if cell.cameras else None
        if link:
            for topic in self._image_topics:
                link.subscribe(topic, self._keep_image)
            for topic in list(self._calibrations):
                link.subscribe(topic, self._keep_calibration, last_value=True)

    def observe(self, arm: Arm, read_joints: Callable[[], tuple[float, Array]]) -> Observation:
        """Each camera is placed by the joints as they were at its depth image's stamp, and the arm at the earliest.

        `read_joints` gives them with the time at which they were measured.
        """
        readings = [read_joints()]
        messages = self.wait(lambda: readings.append(read_joints()))
        times_s, rows = zip(*readings, strict=True)

        def joints_at(time_s: float) -> Array:
            return np.array([np.interp(time_s, times_s, joint) for joint in np.transpose(rows)])

        taken_s = {camera: messages[camera.depth].time for camera in self._cameras}
        frames = [
            frame_of(each, messages, _pose_of(each, arm, joints_at(at))) for each, at in taken_s.items()
        ]
        joints = joints_at(min(taken_s.values(), default=times_s[0]))
        return {"cameras": frames, "arms": [arm.kinematics.arm_state(joints, arm.gripper_fraction())]}

    def poses(self, arm: Arm) -> dict[str, Se3Pose]:
        joints = arm.joints()
        return {camera.name: _pose_of(camera, arm, joints) for camera in self._cameras}

    def wait(self, each_tick: Callable[[], object] = lambda: None) -> dict[str, Message]:
        """By topic, the calibrations and each camera's first pair of images from after this call began."""
        key, deadline = object(), time.monotonic() + self._timeout_s
        images: _Images = defaultdict(lambda: deque(maxlen=_MAX_IMAGES))
        with self._changed:
            self._waiting[key] = time.time(), images
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: not self._missing(self._paired(images)), TICK_S)
                    found = {**self._calibrations, **self._paired(images)}
                    missing = self._missing(found)
                if self._closed:
                    raise Refused(CLOSED)
                each_tick()
                if not missing:
                    return found
                if time.monotonic() > deadline:
                    raise Refused(
                        f"After {self._timeout_s:g} s there is {', '.join(missing)}. Check that the camera is "
                        "running and calibrated, and that its ROS_DOMAIN_ID and its clock agree with ours."
                    )
        finally:
            with self._changed:
                del self._waiting[key]

    def close(self) -> None:
        self._closed = True
        if self._link:
            self._link.close()

    def _paired(self, images: _Images) -> dict[str, Message]:
        """Colour and depth may differ in rate, so both are those nearest to the later of their first stamps."""
        chosen = {}
        for pair in self._pairs:
            moment_s = max((images[topic][0].time for topic in pair if images[topic]), default=0)
            for topic in pair:
                if images[topic] and images[topic][-1].time > moment_s - _SAME_MOMENT_S:
                    chosen[topic] = min(images[topic], key=lambda image: abs(image.time - moment_s))
        return chosen

    def _missing(self, images: Mapping[str, Message]) -> list[str]:
        missing = [
            f"no calibration on {topic}" for topic, each in self._calibrations.items() if each.value is None
        ]
        for topic in self._image_topics:
            if topic not in images:
                age_s = self._ages_s.get(topic, 0)
                stamped = f" but those stamped {abs(age_s):.3g} s {'ago' if age_s > 0 else 'ahead'}"
                missing.append(f"no image on {topic}{'' if _is_plausible(age_s) else stamped}")
        return missing

    def _keep_image(self, message: Message) -> None:
        # What is not an image counts as just taken, so that it reaches `frame_of` and is refused there.
        taken_s = (message.stamp or 0) if isinstance(message.value, np.ndarray) else message.time
        with self._changed:
            self._ages_s[message.stream] = age_s = message.time - taken_s
            for began_s, images in self._waiting.values():
                if taken_s > began_s and _is_plausible(age_s):
                    images[message.stream].append(Message(message.stream, taken_s, message.value))
            self._changed.notify_all()

    def _keep_calibration(self, message: Message) -> None:
        with self._changed:
            self._calibrations[message.stream] = message
            self._changed.notify_all()


def _pose_of(camera: CellCamera, arm: Arm, joints: Array) -> Se3Pose:
    origin = arm.kinematics.hand(joints) if camera.relative_to == "hand" else np.eye(4)
    return matrix_to_pose(origin @ camera.pose.matrix())


def _is_plausible(age_s: float) -> bool:
    return _MIN_AGE_S <= age_s <= _MAX_AGE_S
