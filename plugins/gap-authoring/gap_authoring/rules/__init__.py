"""Validation rules that help an author: on type hints, and on cycles that cannot loop."""
