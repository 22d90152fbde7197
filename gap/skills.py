"""What the code of a skill bundle imports."""

from gap_core.hints import importing
from gap_core.skills import Param, Skill, SkillMeta

with importing("skills"):
    from gap_skills.prompts import load_prompt

__all__ = ["Param", "Skill", "SkillMeta", "load_prompt"]
