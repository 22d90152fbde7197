"""One budget for a trace and the traces of child runs inside it."""

from __future__ import annotations


class Budget:
    """Shared by the traces being written. Each sets its own entry in `used`, and deletes only its own files."""

    def __init__(self, size: float) -> None:
        self.size = size
        self.used: dict[object, int] = {}
        self.has_warned = False

    def allowance(self, user: object) -> float:
        """What the others leave, or an equal share if that is more. They then have to make room."""
        others = [size for each, size in self.used.copy().items() if each is not user and size]
        return max(self.size - sum(others), self.size / (len(others) + 1))
