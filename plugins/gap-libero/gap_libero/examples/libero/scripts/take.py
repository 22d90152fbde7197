"""Take the next step."""

from typing import Any

from gap_core.context import NodeContext


def run(ctx: NodeContext, steps: list[dict[str, Any]], skip: int) -> dict[str, Any]:
    step = steps[skip] if skip < len(steps) else {"skill": "finished"}
    return {"skill": step["skill"], "step": step, "taken": skip + 1}
