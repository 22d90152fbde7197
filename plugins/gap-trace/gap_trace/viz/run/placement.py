"""Where a run's visits lie in its graph."""

from __future__ import annotations

from bisect import bisect_left

from gap_trace.reader import Trace, Visit
from gap_trace.viz.run.notes import attempts_of
from gap_trace.viz.views.outline import Box, Outline, Scope, original


class Placement:
    def __init__(self, trace: Trace, outline: Outline) -> None:
        self.trace, self.outline = trace, outline
        by_id = {box.id: (scope, box) for scope in outline.scopes.values() for box in scope.boxes.values()}
        self._homes = {
            name: by_id[original(trace, name)] for name, node in trace.nodes.items() if node.visits
        }
        self._sites: dict[Visit, Visit | None] = {}
        for visit in trace.visits:
            parent = self.parent(visit)
            is_site = parent and outline.opens(self.box(parent)) is self.scope(visit)
            self._sites[visit] = parent if is_site or parent is None else self._sites[parent]

    def box(self, visit: Visit) -> Box:
        return self._homes[visit.node][1]

    def scope(self, visit: Visit) -> Scope:
        return self._homes[visit.node][0]

    def parent(self, visit: Visit) -> Visit | None:
        return None if visit.parent is None else self.trace.visit(visit.parent)

    def site(self, visit: Visit) -> Visit | None:
        """The visit of the subgraph or workflow that it ran in."""
        return self._sites[visit]

    def attempt(self, visit: Visit, around: Visit | None) -> int | None:
        """Which attempt of a visit around it it began in, if that one made several."""
        if around is None:
            return None
        ends = [each.ended_at for each in attempts_of(around) if each.error]
        was_retried = ends and (len(attempts_of(around)) > 1 or around.status == "running")
        return bisect_left(ends, visit.started_at) + 1 if was_retried else None

    def runs_of_scopes(self) -> list[list[Visit]]:
        """The visits of each run of each scope."""
        groups: dict[object, list[Visit]] = {}
        for visit, site in self._sites.items():
            groups.setdefault((site, self.attempt(visit, site), self.scope(visit).name), []).append(visit)
        return list(groups.values())
