"""The cameras have found the table clear. In a simulator, its true state must agree."""

from typing import Literal, TypedDict

from gap import NodeContext

from .where import is_simulated


class Verdict(TypedDict):
    task_completed: bool
    problems: list[str]
    judged_by: Literal["simulator", "cameras"]


def run(ctx: NodeContext) -> Verdict:
    if not is_simulated(ctx):
        return {"task_completed": True, "problems": [], "judged_by": "cameras"}
    truth = ctx.tool("sim.check_success")
    return {
        "task_completed": truth["task_completed"],
        "problems": truth["problems"],
        "judged_by": "simulator",
    }
