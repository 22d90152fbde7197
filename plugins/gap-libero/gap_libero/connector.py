"""The connector. LIBERO loads only when a task opens, so listing or replaying its tools needs none."""

import reprlib
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from gap_core.errors import BadInput
from gap_core.tools import tool
from gap_core.types import Observation
from gap_libero.tasks import SUITES, Task, check_installed
from gap_robot_connector.arguments import check_arm_id
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.avoidance.declared import Avoid
from gap_robot_connector.control.contact import ForceGuard
from gap_robot_connector.control.driver import Motion, refusals_of
from gap_robot_connector.sim.simulator import Simulator, checked_seed, checked_video, start_gl

if TYPE_CHECKING:
    from gap_libero.arm import LiberoArm

_PIXELS = range(64, 2049)
_UNMET = {
    "on": "{} is not on {}",
    "in": "{} is not in {}",
    "open": "{} is not open",
    "close": "{} is not closed",
    "turnon": "{} is not turned on",
    "turnoff": "{} is not turned off",
}


class TaskResult(TypedDict):
    instruction: str


class LiberoConnector(Simulator):
    """A task such as `libero_object/0`, from the initial state whose number is `seed`."""

    arm: "LiberoArm"

    def __init__(self, task: str, seed: int = 0, video: str | Path | None = None, pixels: int = 512) -> None:
        named = Task.named(task)
        if not isinstance(pixels, int) or pixels not in _PIXELS:
            raise BadInput(
                f"pixels is {reprlib.repr(pixels)}. Give a whole number from {_PIXELS[0]} to {_PIXELS[-1]}."
            )
        with ExitStack() as stack:
            try:
                seed = named.checked_state(checked_seed(seed))
                check_installed()
                start_gl()
                path = checked_video(video)
                from gap_libero.arm import LiberoArm
                from gap_libero.cameras import LiberoCamera
                from gap_libero.scene import Scene

                scene = Scene.take(named)
                arm = LiberoArm(scene, seed, pixels)
            except Refused as refusal:
                raise BadInput(str(refusal)) from None
            stack.callback(arm.close)
            super().__init__(
                arm, Avoid(table_z=arm.table_z, look="when_blocked"), LiberoCamera, path, stack.pop_all()
            )

    def problems(self) -> list[str]:
        with self.arm.episode.lock:
            goals = self.arm.episode.scene.unmet_goals()
        return [_UNMET[predicate.lower()].format(*names) for predicate, *names in goals]

    def verdict(self) -> dict[str, Any]:
        """For `gap eval`, which judges an episode by this alone."""
        episode = self.arm.episode
        in_time = (episode.done_at or episode.ticks) <= SUITES[episode.scene.task.suite]
        return {"problems": self.problems(), "within_step_limit": in_time}

    def take_action(self, motion: Motion, action: Array, max_force_n: float) -> None:
        guard = ForceGuard.starting_now(self.arm, max_force_n)
        self.arm.hold()
        motion.step(lambda: self.arm.apply_action(action))
        motion.watch.grip_goal = self.arm.command()[1]
        if guard:
            guard.check(self.arm)

    @tool(name="sim.get_task")
    def get_task(self, arm_id: int = 0) -> TaskResult:
        """What the arm is asked to do, in words."""
        with refusals_of("sim.get_task"):
            check_arm_id(arm_id)
        return {"instruction": self.arm.episode.scene.instruction}

    @tool(name="robot.get_observation")
    def get_observation(self, arm_id: int = 0) -> Observation:
        """A frame from each camera, and the arm's state."""
        return {**super().get_observation(arm_id), "policy_input_tool": "sim.get_policy_input"}

    @tool(name="sim.get_policy_input")
    def get_policy_input(self, arm_id: int = 0) -> dict[str, Any]:
        """What openpi's LIBERO policies take: two frames, the hand's state and the instruction."""
        from gap_libero.policy import policy_input

        with refusals_of("sim.get_policy_input"):
            check_arm_id(arm_id)
        return policy_input(self.arm.episode)
