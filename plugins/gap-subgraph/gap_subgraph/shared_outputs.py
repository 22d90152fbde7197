"""The data that the subgraphs of one workflow's visit hand to one another."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from gap_core.context import Frame, Run


class SharedOutputs:
    """`latest` holds, for each name, the value of the producer that finished last."""

    def __init__(self, bound_by: dict[str, dict[str, Any]]) -> None:
        self.latest: dict[str, Any] = {}
        self._bound_by = bound_by
        """In the order that the subgraphs last finished."""
        self._exits: Counter[str] = Counter()
        self._lock = threading.Lock()

    @classmethod
    def start(cls, run: Run) -> None:
        run.state[cls] = cls(run.result.outputs)

    @classmethod
    def of_used_workflow(cls, scope: Frame) -> SharedOutputs:
        shared: SharedOutputs = scope.state.get(cls) or scope.state.setdefault(cls, cls({}))
        return shared

    def post(self, subgraph: str, bound: dict[str, Any], complete: bool) -> None:
        """Replace all that `subgraph` bound before. `complete` says that it has bound every output."""
        with self._lock:
            before = self._bound_by.pop(subgraph, None)
            self._bound_by[subgraph] = bound
            self.latest |= bound
            if before and not complete:
                for name in before.keys() - bound.keys():
                    self._fall_back(name)

    def _fall_back(self, name: str) -> None:
        for bound in reversed(self._bound_by.values()):
            if name in bound:
                self.latest[name] = bound[name]
                return
        del self.latest[name]

    def count_exit(self, subgraph: str) -> int:
        with self._lock:
            self._exits[subgraph] += 1
            return self._exits[subgraph] - 1
