"""The cell file of an arm behind ros2_control: the keys of every real arm, its model, and its names in ROS."""

from __future__ import annotations

from pathlib import Path

import attrs

from gap_core.errors import BadInput
from gap_robot_connector.real.cell import RealCell
from gap_robot_connector.settings import between, read_settings
from gap_robot_connector.sim.description import ArmDescription, SceneDescription, with_models_located
from gap_ros2 import RosFault
from gap_ros2.names import absolute


def _ros_name(record: object, field: attrs.Attribute[str], name: str) -> None:
    try:
        absolute(name)
    except RosFault as fault:
        raise BadInput(f"{field.name}: {fault}") from None


@attrs.frozen(kw_only=True)
class RosCell(RealCell, ArmDescription):
    trajectory_action: str = attrs.field(validator=_ros_name)
    gripper_action: str = attrs.field(validator=_ros_name)
    joint_states: str = attrs.field(default="/joint_states", validator=_ros_name)
    gripper_states: str = attrs.field(
        default=attrs.Factory(lambda self: self.joint_states, takes_self=True), validator=_ros_name
    )
    """The topic with the gripper's joint."""
    ros_names: dict[str, str] = attrs.field(factory=dict)
    """What ROS calls each of the model's joints, where that differs."""
    grip_effort: float = between(0.01, 1000, 20)
    max_state_age_s: float = between(0.02, 10, 0.25)
    answer_timeout_s: float = between(0.1, 60, 2)
    """How long a controller may be silent, while it has a goal."""
    connect_timeout_s: float = between(0.1, 600, 10)

    def ros_name(self, joint: str) -> str:
        return self.ros_names.get(joint, joint)

    def scene(self) -> SceneDescription:
        """The arm alone, from which its model is built as the simulator's is."""
        return SceneDescription(**{key: getattr(self, key) for key in attrs.fields_dict(ArmDescription)})


def read_cell(path: Path) -> RosCell:
    return with_models_located(read_settings(path, RosCell), path)
