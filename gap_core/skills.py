"""What the code of a skill bundle imports. gap-skills loads the bundles."""

from typing import Any, ClassVar

import attrs

__all__ = ["Param", "Skill", "SkillMeta"]


@attrs.frozen
class Param:
    description: str = ""
    default: Any = None


@attrs.frozen
class SkillMeta:
    """What a skill says of itself, for people and planners. No run depends on it."""

    description: str = ""
    params: dict[str, Param] = attrs.field(factory=dict)
    outputs: dict[str, str] = attrs.field(factory=dict)
    name: str = ""
    tags: list[str] = attrs.field(factory=list)
    examples: list[str] = attrs.field(factory=list)
    errors: list[str] = attrs.field(factory=list)
    allowed_tools: list[str] = attrs.field(factory=list)
    streaming: bool = False
    exit_conditions: dict[str, str] = attrs.field(factory=dict)
    required_inputs: dict[str, str] = attrs.field(factory=dict)
    produces_outputs: dict[str, str] = attrs.field(factory=dict)
    canonical_scripts: list[Any] = attrs.field(factory=list)


class Skill:
    """Subclass it in a bundle's tools.py, and its `run(self, ctx, ...)` becomes a tool named for the bundle.

    Each run makes one instance, with no arguments, so `self` keeps state from visit to visit.
    """

    meta: ClassVar[SkillMeta] = SkillMeta()
