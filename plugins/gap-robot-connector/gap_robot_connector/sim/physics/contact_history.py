"""Which bodies have touched, in any physics step of an episode."""

from __future__ import annotations

import mujoco  # type: ignore[import-untyped]


class ContactHistory:
    """It grows with the number of pairs, and not with time."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._body_of = model.geom_bodyid
        self._spans: dict[tuple[int, int], list[float]] = {}
        self._geoms, self._touching = b"", list[list[float]]()

    def record(self, data: mujoco.MjData, time_s: float) -> None:
        geoms = data.contact.geom
        if (now := geoms.tobytes()) != self._geoms:  # Seldom, so that most steps cost one comparison.
            pairs = {(min(pair), max(pair)) for pair in self._body_of[geoms].tolist()}
            self._geoms, self._touching = (
                now,
                [self._spans.setdefault(each, [time_s, time_s]) for each in pairs],
            )
        for span in self._touching:
            span[1] = time_s

    def rows(self) -> list[list[float]]:
        """Two bodies' ids, and the first and the latest time at which they touched."""
        return sorted([*pair, *span] for pair, span in self._spans.items())

    def restore(self, rows: list[list[float]]) -> None:
        self._spans = {(int(one), int(other)): span for one, other, *span in rows}
        self._geoms, self._touching = b"", []
