"""An arm on paper, to rehearse a workflow's routes with no physics."""

from typing import Any, TypedDict

from gap_core.connector import Connector
from gap_core.errors import ToolError
from gap_core.tools import tool

Pose = dict[str, dict[str, float]]


class Located(TypedDict):
    pose: Pose


class PaperArm(Connector):
    def __init__(self) -> None:
        self._stopped = False
        self._pose: Pose = {
            "position": {"x": 0.3, "y": 0.0, "z": 0.5},
            "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0},
        }

    def begin_run(self) -> None:
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    @tool(name="robot.go_to_pose", tags=("sim_step",))
    def go_to_pose(self, pose: Pose) -> None:
        """Be at a pose at once."""
        if self._stopped:
            raise ToolError("robot.go_to_pose", "The arm was stopped.")
        if pose["position"]["z"] < 0:
            raise ToolError("robot.go_to_pose", "The target lies under the table.")
        self._pose = pose

    @tool(name="robot.get_observation")
    def get_observation(self) -> dict[str, Any]:
        """No cameras, and a gantry whose three joints are the position itself."""
        joints = {"positions": [self._pose["position"][axis] for axis in "xyz"]}
        return {
            "cameras": [],
            "arms": [{"joint_state": joints, "gripper_fraction": 1.0, "ee_pose": self._pose}],
        }

    @tool(name="robot.get_gripper_pose")
    def get_gripper_pose(self) -> Located:
        """The last pose that the arm was sent to."""
        return {"pose": self._pose}
