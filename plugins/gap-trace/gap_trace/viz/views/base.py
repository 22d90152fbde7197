"""What the things on show have in common, as the page asks for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_core.values.plain import PlainWalker
from gap_core.values.secrets import Secrets
from gap_trace.viz.views.outline import Box, Outline

Json = dict[str, Any]


class View(ABC):
    """One state of a run, a graph or an evaluation. When that changes, the library makes a new view."""

    @abstractmethod
    def brief(self) -> Json:
        """Its row in the list of runs."""

    @abstractmethod
    def summary(self) -> Json: ...


class NodesView(View):
    """A run, or a graph that has not run."""

    outline: Outline
    unreadable: BadInput | None = None
    """Why there is nothing to draw, if a graph's file is not even JSON."""

    @abstractmethod
    def _script(self, box: Box) -> str | None: ...

    @cached_property
    def boxes(self) -> list[Box]:
        return list(self.outline.boxes())

    def node(self, number: int) -> Json:
        """A node as it was written, and its script."""
        from gap_trace.viz.views.highlighting import listing_of

        box = self.boxes[number]
        source = self._script(box)
        listing = None if source is None else listing_of(self._secrets.scrub(source, code=True))
        return {"written": self._written(box), "source": listing}

    def _written(self, box: Box) -> Any:
        return PlainWalker(self._secrets).convert(box.written)

    @cached_property
    def _secrets(self) -> Secrets:
        """Those written in the graph. A run takes them out of its trace, but GaP and a graph's own file do not."""
        return Secrets([box.written for box in self.boxes])

    def _scopes(self) -> list[Json]:
        numbers = iter(range(len(self.boxes)))
        return [
            {
                "name": scope.name,
                "on_error": scope.on_error,
                "boxes": [
                    {
                        "number": next(numbers),
                        "name": box.name,
                        "id": box.id,
                        "type": box.type,
                        "detail": box.detail,
                        "streaming": box.streaming,
                        "inner": box.inner if self.outline.opens(box) else None,
                        "limits": box.limits,
                    }
                    for box in scope.boxes.values()
                ],
                "arrows": [attrs.asdict(arrow) for arrow in scope.arrows.values()],
            }
            for scope in self.outline.scopes.values()
        ]
