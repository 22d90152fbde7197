"""Skill bundles for gap: SKILL.md folders with tools, scripts and prompts."""
