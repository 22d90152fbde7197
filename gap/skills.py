"""What the code of a skill bundle, and its tests, import."""

from gap._optional import importing
from gap_core.skills import Param, Skill, SkillMeta

with importing("skills"):
    from gap_skills.prompts import load_prompt
    from gap_skills.registry import load_skills

__all__ = ["Param", "Skill", "SkillMeta", "load_prompt", "load_skills"]
