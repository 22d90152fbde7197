"""One task's environment. Opening it takes seconds, so a process keeps its latest one for the next seed."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from gap_libero.package import ControlEnv, get_libero_path, load_initial_states, task_maps
from gap_libero.panda import BASE
from gap_libero.tasks import Task
from gap_robot_connector.arm import Array

_idle: list[Scene] = []


class Scene:
    def __init__(self, task: Task) -> None:
        self.task = task
        entry = list(task_maps[task.suite].values())[task.number]
        self._states = load_initial_states(
            Path(get_libero_path("init_states"), task.suite, entry.init_states_file)
        )
        self._wrapper = _seeded(
            0,
            lambda: ControlEnv(
                str(Path(get_libero_path("bddl_files"), task.suite, entry.bddl_file)),
                use_camera_obs=False,
                has_offscreen_renderer=False,
                hard_reset=False,
                ignore_done=True,
            ),
        )
        # A `_task` suite keeps the file names of the tasks that it replaces.
        self.instruction: str = (
            self._wrapper.language_instruction if task.suite.endswith("_task") else entry.language
        )
        self.env = env = self._wrapper.env
        self.robot = env.robots[0]
        self.model, self.data = env.sim.model._model, env.sim.data._data
        self.origin: Array = self.model.body(BASE).pos.copy()
        """Where the arm's base is in LIBERO's world. The axes of the two are parallel."""
        env._observables.clear()
        env.reward = lambda action: 0.0  # It would judge the task a second time in each step.
        self._threads: Any = None

    @classmethod
    def take(cls, task: Task) -> Scene:
        """The idle scene if it is of this task, or else a new one."""
        scene = _idle.pop() if _idle else None
        return scene if scene and scene.task == task else cls(task)

    def give_back(self) -> None:
        _idle[:] = [self]

    def reset(self, seed: int) -> None:
        """Take an initial state. Fixtures are not part of it: LIBERO draws their places at each reset."""
        _seeded(seed, self._wrapper.reset)
        self.robot.gripper.current_action = np.zeros(1)  # LIBERO's own reset builds a new gripper.
        self._wrapper.set_init_state(self._states[seed])

    def step_stock(self, action: ArrayLike, step_physics: Callable[[], None] | None = None) -> bool:
        """One step of robosuite's OSC_POSE controller. Returns whether the task is done."""
        self._threads = self._threads or ThreadpoolController()
        # On matrices this small, the threads of BLAS only spin.
        with self._threads.limit(limits=1, user_api="blas"):
            return self.step(action, step_physics)

    def step(
        self,
        action: ArrayLike,
        step_physics: Callable[[], None] | None = None,
        control: Callable[..., None] | None = None,
    ) -> bool:
        """The environment's own `step`, with `control` in place of the robot's. Returns whether the task is done."""
        sim = self.env.sim
        # `forward` repeats the work of each physics step, for robosuite's own controllers alone.
        replaced = [(self.env, "_pre_action", control), (sim, "forward", lambda: None)] if control else []
        replaced += [(sim, "step", step_physics)] if step_physics else []
        for owner, name, method in replaced:
            setattr(owner, name, method)
        try:
            return bool(self.env.step(action)[2])
        finally:
            for owner, name, _ in replaced:
                delattr(owner, name)

    def show_flames(self) -> None:
        """Light each stove whose knob is on, as a step does."""
        self._wrapper._post_process()

    def unmet_goals(self) -> list[list[str]]:
        """Each is a predicate's name and its arguments."""
        if self._wrapper.check_success():
            return []
        return [goal for goal in self.env.parsed_problem["goal_state"] if not self.env._eval_predicate(goal)]


def _seeded(seed: int, call: Callable[[], Any]) -> Any:
    """LIBERO draws from numpy's global generator, which is the user's too."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        return call()
    finally:
        np.random.set_state(state)
