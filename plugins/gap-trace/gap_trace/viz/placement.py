"""Where a run's visits lie in its graph."""

from __future__ import annotations

from gap_trace.reader import Trace, Visit
from gap_trace.viz.outline import Box, Outline, Scope, original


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
        """The visit of the subgraph that it ran in."""
        return self._sites[visit]

    def by_scope(self) -> dict[tuple[Visit | None, str], list[Visit]]:
        """The visits of each run of a scope, by its site and its name."""
        groups: dict[tuple[Visit | None, str], list[Visit]] = {}
        for visit, site in self._sites.items():
            groups.setdefault((site, self.scope(visit).name), []).append(visit)
        return groups
