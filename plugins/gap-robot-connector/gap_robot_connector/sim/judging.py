"""Whether a scene's task is done."""

from __future__ import annotations

import itertools
import reprlib
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gap_checkpoints.world import Body, World
from gap_core.api import Scripts
from gap_core.errors import describe
from gap_core.findings import NodeFault, suggest
from gap_robot_connector.arm import Refused
from gap_robot_connector.sim.description import ARM, Task
from gap_robot_connector.sim.physics.episode import Episode
from gap_robot_connector.sim.world import world_of

Judge: TypeAlias = Callable[[World], list[str]]
"""Gives the problems that the user's own function finds."""


def problems_of(episode: Episode, judge: Judge | None) -> list[str]:
    """Why the task is not complete; nothing if it is."""
    if (task := episode.task) is None:
        return ["the scene file sets no task"]
    with episode.lock:
        world = world_of(episode)
        problems = [
            *(
                f"{name} is not in the {task.bin}"
                for name in task.to_pack
                if not _packed(world.body(name), task.bin)
            ),
            *(
                f"{upper} does not rest on {lower}"
                for lower, upper in itertools.pairwise(task.stack)
                if not _stacked(world.body(upper), lower)
            ),
            *(
                f"{name} is at {position:.3f}, and not from {low:g} to {high:g}"
                for name, (low, high) in task.joints.items()
                if not low <= (position := episode.data.joint(name).qpos[0]) <= high
            ),
            *(f"{name} had to be left alone, and was moved" for name in sorted(episode.disturbed)),
            *(f"the arm touched {name}" for name in task.to_avoid if name in world.robot().touched),
            *(["the arm touched the table"] if episode.table_contacts else []),
        ]
    return problems + (judge(world) if judge else [])


def load_judge(task: Task | None, stack: ExitStack) -> Judge | None:
    """Import the task's function, if it has one, for as long as `stack` is open."""
    if not (task and task.function):
        return None
    path, _, name = task.function.rpartition(":")
    file = Path(path).resolve()
    try:
        module = stack.enter_context(closing(Scripts(file.parent))).load(file.name)
    except NodeFault as fault:
        raise Refused(f"{fault.message} {fault.fix}") from fault
    if not callable(function := getattr(module, name, None)):
        raise Refused(f"{file.name} has no function {name!r}. {suggest(name, vars(module), 'Define it.')}")

    def judge(world: World) -> list[str]:
        try:
            verdict = function(world)
        except Exception as error:
            lines = [
                each.lineno
                for each in traceback.extract_tb(error.__traceback__)
                if each.filename == str(file)
            ]
            where = f"{file.name}, line {lines[-1]}" if lines else file.name
            raise Refused(f"The task's function {name} failed in {where}: {describe(error)}") from error
        if isinstance(verdict, bool | np.bool_):
            return [] if verdict else [f"{name} says that the task is not done"]
        if isinstance(verdict, list | tuple) and all(isinstance(each, str) for each in verdict):
            return list(verdict)
        raise Refused(
            f"The task's function {name} returned {reprlib.repr(verdict)}. "
            "Return True, False, or a list of the problems in words."
        )

    return judge


def _packed(body: Body, container: str) -> bool:
    return body.is_in(container) and _released(body)


def _stacked(body: Body, lower: str) -> bool:
    return body.is_on(lower) and body.is_settled() and _released(body)


def _released(body: Body) -> bool:
    return not any(name.startswith(ARM) for name in body.contacts)
