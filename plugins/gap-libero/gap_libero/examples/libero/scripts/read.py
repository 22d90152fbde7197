"""Turn the instruction into steps."""

import json
from pathlib import Path
from typing import Any

from gap_core.context import NodeContext
from gap_core.errors import ValidationFailed
from gap_core.findings import nearest

SKILLS: dict[str, dict[str, Any]] = {
    "move": {"item": ..., "target": ..., "relation": "on", "offset": None, "lying": False},
    "push": {"item": ..., "target": ..., "offset": None},
    "open": {"item": ..., "opening": None},
    "close": {"item": ...},
    "turn": {"item": ..., "angle_rad": ...},
}
"""The inputs of each, with their defaults."""


def run(ctx: NodeContext, instruction: str, steps: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {"steps": [checked(step) for step in (look_up(instruction) if steps is None else steps)]}


def look_up(instruction: str) -> Any:
    rows = json.loads(Path(__file__).parents[1].joinpath("instructions.json").read_bytes())
    table = {said: row["steps"] for row in rows for said in row["instructions"]}
    said = " ".join(instruction.lower().split())
    if said not in table:
        like = f" The nearest is {close!r}." if (close := nearest(said, table)) else ""
        raise ValidationFailed(
            f"instructions.json lacks {instruction!r}.{like} Add it there, or give the steps: "
            """--inputs 'steps=[{"skill": "move", "item": "black bowl", "target": "plate"}]'"""
        )
    return table[said]


def checked(step: Any) -> dict[str, Any]:
    if not isinstance(step, dict) or step.get("skill") not in list(SKILLS):
        raise ValidationFailed(f'The step {step!r} needs a "skill": one of {", ".join(SKILLS)}.')
    inputs = SKILLS[step["skill"]]
    if step.keys() - {"skill", *inputs} or ... in (inputs | step).values():
        raise ValidationFailed(f"The step {step!r} has the wrong keys. That skill takes {', '.join(inputs)}.")
    return {**inputs, **step}
