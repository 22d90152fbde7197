"""The messages of the control steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gap_core.types import make_pose, matrix_to_pose
from gap_export import ros
from gap_export.clock import Clock

_JOINT_TOPICS = {"joints": "/joint_states", "command": "/joint_commands"}
_GRIPPER_NAMES = {"gripper": "opening", "gripper_command": "command"}
_WRENCH_FRAME = "fingertips_world_axes"


def step_messages(clock: Clock) -> Iterator[ros.Message]:
    for index in range(len(clock)):
        block, row, at_ns = clock.step(index)
        reading = {name: column[row].tolist() for name, column in block.columns.items()}
        yield from _messages_of(reading, block.joint_names, at_ns)


def _messages_of(reading: dict[str, list[float]], names: Sequence[str], at_ns: int) -> Iterator[ros.Message]:
    for column, topic in _JOINT_TOPICS.items():
        if positions := reading.get(column):
            numbered = [f"joint{number + 1}" for number in range(len(positions))]
            yield ros.joint_state(topic, at_ns, names or numbered, positions)
    if gripper := {name: reading[column][0] for column, name in _GRIPPER_NAMES.items() if column in reading}:
        yield ros.joint_state("/gripper", at_ns, list(gripper), list(gripper.values()))
    feels = len(reading.get("wrench", ())) == 6
    if feels:
        yield ros.wrench("/wrench", at_ns, _WRENCH_FRAME, reading["wrench"])
        yield ros.numbers("/wrench_values", at_ns, reading["wrench"])  # Rerun plots no WrenchStamped unasked.
    if len(reading.get("fingertips", ())) == 12:
        matrix = np.reshape(reading["fingertips"], (3, 4))
        poses = {"fingertips": matrix_to_pose(matrix)}
        if feels:
            poses[_WRENCH_FRAME] = make_pose(matrix[:, 3], (1, 0, 0, 0))
        yield ros.transforms(at_ns, poses)
