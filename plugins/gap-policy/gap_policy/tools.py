"""`policy.run`: the loop from camera to policy to arm."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from gap_core.context import NodeContext
from gap_core.errors import ToolError
from gap_core.tools import tool
from gap_core.types import ArmState, Observation

_NAME = "policy.run"
_FINGER_TRAVEL_M = 0.04
"""A Panda's, for an arm that reports only how far its gripper is open."""
_GRIP_THRESHOLD = 0.5
_HELD_WINDOWS = 3


class Rollout(TypedDict):
    stopped_by: Literal["step_limit", "stop_tool", "gripper_cycle"]
    steps: int
    inferences: int


class _GripperCycle:
    """Waits for the gripper to be held closed and then held open. A window is the actions taken of one inference."""

    def __init__(self) -> None:
        self._windows = deque[NDArray[np.float64]](maxlen=_HELD_WINDOWS)
        self._has_closed = False

    def add(self, window: NDArray[np.float64]) -> bool:
        """Whether the cycle is complete once this window has run."""
        self._windows.append(window[:, -1])
        if len(self._windows) < _HELD_WINDOWS:
            return False
        commands = np.concatenate(self._windows)
        self._has_closed |= bool((commands > _GRIP_THRESHOLD).all())
        return self._has_closed and bool((commands < -_GRIP_THRESHOLD).all())


@tool(name=_NAME)
def run(
    ctx: NodeContext,
    url: str,
    prompt: str = "",
    max_steps: int = 300,
    replan_every: int = 5,
    stop_tool: str | None = None,
    stop_field: str = "task_completed",
    gripper_cycle_termination: bool = False,
    api_key: str | None = None,
    timeout_s: float | None = None,
) -> Rollout:
    """Let a policy server drive the arm through sim.apply_policy_action, for a bounded number of steps.

    It stops once `stop_field` of `stop_tool`'s result is true, or with `gripper_cycle_termination` once the
    policy has held the gripper closed and then open. Reaching `max_steps` is no error: route on `stopped_by`.
    """
    for name, count in (("max_steps", max_steps), ("replan_every", replan_every)):
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise ToolError(_NAME, f"{name} is {count!r}. Give a whole number of at least 1.")
    client = ctx.policy_executor.client_for(url, api_key=api_key, timeout_s=timeout_s)
    planned = deque[NDArray[np.float64]]()
    rollout: Rollout = {"stopped_by": "stop_tool", "steps": 0, "inferences": 0}
    cycle, cycle_ends, requests = _GripperCycle(), False, _requests(ctx, prompt)
    while not (stop_tool and _says_stop(ctx, stop_tool, stop_field)):
        if rollout["steps"] == max_steps:
            return {**rollout, "stopped_by": "step_limit"}
        if not planned:
            answer = client.infer(next(requests))
            window = _actions_of(answer)[:replan_every]
            planned.extend(window)
            cycle_ends = gripper_cycle_termination and cycle.add(window)
            rollout["inferences"] += 1
        ctx.tool("sim.apply_policy_action", action=planned.popleft())
        rollout["steps"] += 1
        if cycle_ends and not planned:
            return {**rollout, "stopped_by": "gripper_cycle"}
    return rollout


def _requests(ctx: NodeContext, prompt: str) -> Iterator[dict[str, Any]]:
    """Each is made when it is asked for. A benchmark makes its own, in the form that its policies were trained on."""
    while "policy_input_tool" not in (observation := ctx.tool("robot.get_observation")):
        yield policy_input(observation, prompt)
    while True:
        request = ctx.tool(observation["policy_input_tool"])
        yield {**request, "prompt": prompt or request["prompt"]}


def policy_input(observation: Observation, prompt: str) -> dict[str, Any]:
    """What `policy.run` sends: the first wrist camera, the first other one, the arm's state and the prompt."""
    request: dict[str, Any] = {}
    for camera in observation["cameras"]:
        on_wrist = "wrist" in camera["name"] or "hand" in camera["name"]
        request.setdefault("observation/wrist_image" if on_wrist else "observation/image", camera["rgb"])
    state = np.asarray(_state_of(observation["arms"][0]), np.float32)
    return {**request, "observation/state": state, "prompt": prompt}


def _state_of(arm: ArmState) -> Any:
    if "proprio_state" in arm:
        return arm["proprio_state"]
    position, rotation = arm["ee_pose"]["position"], arm["ee_pose"]["rotation"]
    # With x kept positive, the vector does not jump as a hand that points down passes half a turn.
    w, *axis = np.array([rotation["w"], rotation["x"], rotation["y"], rotation["z"]]) * np.copysign(
        1, rotation["x"]
    )
    length = np.linalg.norm(axis)
    turn = np.array(axis) * (2 * np.arctan2(length, w) / length if length else 0)
    fingers = arm.get("gripper_qpos", np.array([1, -1]) * arm["gripper_fraction"] * _FINGER_TRAVEL_M)
    return [position["x"], position["y"], position["z"], *turn, *fingers]


def _actions_of(answer: Any) -> NDArray[np.float64]:
    """The whole chunk is checked before the first of it moves the arm."""
    try:
        actions = np.array(answer["actions"], dtype=float, ndmin=2)
    except (KeyError, IndexError, TypeError, ValueError):
        raise ToolError(_NAME, "The server's answer has no array of numbers under 'actions'.") from None
    if actions.ndim != 2 or not actions.size:
        raise ToolError(_NAME, f"The actions have the shape {actions.shape}, not one row for each step.")
    if not np.isfinite(actions).all():
        raise ToolError(_NAME, "The actions hold NaN or infinity, so none of them was taken.")
    return actions


def _says_stop(ctx: NodeContext, stop_tool: str, stop_field: str) -> bool:
    result = ctx.tool(stop_tool)
    if not isinstance(result, dict) or stop_field not in result:
        raise ToolError(
            _NAME, f"The result of {stop_tool} has no {stop_field!r}. Set stop_field to one of its keys."
        )
    return bool(result[stop_field])
