"""A trace that GaP wrote, converted to the events that gap would have written."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from gap_trace.layout import ASSETS, ITERS, NODE_DATA, START, VALUE_FILES, WORKFLOW, Event
from gap_trace.model import Node, Visit
from gap_trace.reader.files import TraceFiles

UNTRACKED_TYPES = ("subgraph", "router", "noop", "end")
"""GaP starts no visit for a node of these types."""
_RECOVERY = ".recovery"


def _event(
    kind: str, at: Any, name: Any = None, visit: Any = None, status: Any = None, **detail: Any
) -> Event:
    return {
        "event_type": kind,
        "timestamp": at,
        "node_name": name,
        "visit": visit,
        "status": status,
        "detail": detail,
    }


def events_of(dag: dict[str, Any], files: TraceFiles) -> Iterator[Event]:
    nodes = {node["name"]: node for node in dag["nodes"]}
    # GaP leaves an end node `pending`. Its recovery's calls show that the run reached it, or else the routes do.
    recovered = (name for name in files.names_in(NODE_DATA) if name.endswith(_RECOVERY))
    ends = {name.removesuffix(_RECOVERY) for name in recovered} or _ends_by_route(nodes, files)
    for name, node in nodes.items():
        kind, script = node.get("node_type"), node.get("script")
        yield _event(
            "node_registered",
            0,
            name,
            node_type=kind,
            script=script,
            folder=name,
            recovery_folder=name + _RECOVERY,
        )
    for edge in dag.get("edges", ()):
        yield _event("edge_registered", 0, from_name=edge["from_name"], to_name=edge["to_name"])

    iterations: Counter[str] = Counter()
    for number, visit in enumerate(_visits(nodes, dag.get("events", ()), ends)):
        name, began = visit["name"], visit["started_at"]
        iteration, iterations[name] = iterations[name], iterations[name] + 1
        address = f"{name}@{iteration}"
        yield _event(
            "node_started", began, name, number, address=address, iteration=iteration, parent=None, thread=0
        )
        ended = visit.get("finished_at") or began
        if visit.get("error_message"):
            yield _event("error_recorded", ended, name, number, type="Error", message=visit["error_message"])
        if visit["status"] != "running":
            yield _event("node_finished", ended, name, number, visit["status"])
        if visit.get("condition_result"):
            route = {key: visit["condition_result"].get(key) for key in ("actual", "expected", "met")}
            yield _event("condition_evaluated", ended, name, address=address, **route)


def _ends_by_route(nodes: dict[str, Any], files: TraceFiles) -> set[str]:
    """The end node that each node's last route leads to from START, unless a node on the way did not finish."""
    workflow = files.json(WORKFLOW) or {}
    written, branches = workflow.get("nodes", {}), workflow.get("conditional_edges", {})
    successors = defaultdict(list)
    for source, target in workflow.get("edges", ()):
        successors[source].append(target)
    failed_scopes = {name.rpartition(".")[0] for name, node in nodes.items() if node["status"] == "error"}
    pending, reached = list(successors[START]), set()
    while pending:
        name = pending.pop()
        if name in reached or name not in written:
            continue
        reached.add(name)
        node, kind = nodes.get(name, {}), written[name].get("type")
        if name in branches:
            route = node.get("condition_result") or {}
            target = _target(branches[name].get("mapping", {}), route.get("actual")) if route else None
            if target is None:
                return set()
            pending.append(target)
        elif kind in UNTRACKED_TYPES:
            if kind == "subgraph" and {name, written[name].get("ref")} & failed_scopes:
                return set()
        elif node.get("status") not in ("ok", "running"):  # A node that looped is left `running`.
            return set()
        pending += successors[name]
    ends = [name for name in reached if written[name].get("type") == "end"]
    return set(sorted(ends, key=lambda name: (written[name].get("status") != "failure", name))[:1])


def _target(mapping: dict[str, str], actual: Any) -> str | None:
    """A mapping's keys are text, so `True` may be spelled as Python or as JSON does."""
    return mapping.get(str(actual)) or mapping.get(json.dumps(actual))


def _visits(nodes: dict[str, Any], events: list[Event], ends: set[str]) -> list[dict[str, Any]]:
    """The events tell of a loop's earlier visits, and a node's own entry of its last."""
    visits: dict[str, list[dict[str, Any]]] = {name: [] for name in nodes}
    for event in events:
        kind, at, own = event["event_type"], event.get("timestamp"), visits.get(event.get("node_name", ""))
        if own is None:
            continue
        if kind == "node_started":
            own.append({"name": event["node_name"], "started_at": at, "status": "running"})
        elif kind == "node_finished" and own:
            own[-1] |= {"finished_at": at, "status": "error" if event.get("status") == "error" else "ok"}
        elif (
            kind == "condition_evaluated"
            and isinstance(event.get("detail"), dict)
            and "actual" in event["detail"]
        ):
            # GaP starts no visit for a router or a subgraph, but does record each route that it takes.
            if not own or "condition_result" in own[-1]:
                own.append({"name": event["node_name"], "started_at": at, "status": "ok"})
            own[-1]["condition_result"] = event["detail"]

    times = [node.get("finished_at") for node in nodes.values()] + [
        event.get("timestamp") for event in events
    ]
    last_at = max(filter(None, times), default=0)
    for name, node in nodes.items():
        own = visits[name]
        ran = node["status"] not in ("pending", "skipped") or node.get("condition_result") or name in ends
        if ran and not own:
            status = "running" if node["status"] == "running" else "ok"
            own.append({"name": name, "started_at": node.get("started_at"), "status": status})
        if own:
            own[-1] |= {key: node[key] for key in ("error_message", "condition_result") if node.get(key)}
            if node["status"] in ("ok", "error"):
                own[-1] |= {"status": node["status"], "finished_at": node.get("finished_at")}
        for visit in own:
            visit["started_at"] = last_at if visit["started_at"] is None else visit["started_at"]
    return sorted((visit for own in visits.values() for visit in own), key=lambda visit: visit["started_at"])


def events_in(files: TraceFiles, node: Node, visit: Visit) -> tuple[list[Event], str]:
    """An event for each of a visit's values, and the folder that they are in."""
    top, is_last = f"{NODE_DATA}/{node.folder}", visit is node.visits[-1]
    iters = files.names_in(f"{top}/{ITERS}")
    if not is_last and visit.iteration >= len(iters):
        return [], top
    place = top if is_last else f"{top}/{ITERS}/{iters[visit.iteration]}"

    def valued(kind: str, where: str, **detail: Any) -> Event:
        names = (
            name for name in files.names_in(f"{where}/{ASSETS}") if name.startswith(VALUE_FILES[kind][1])
        )
        return _event(kind, None, assets=[{"name": name} for name in names], **detail)

    events = [valued("inputs_recorded", place), valued("output_recorded", place)]
    if meta := files.json(f"{place}/request.meta.json"):
        events.append(valued("request_recorded", place, tool=meta.get("tool")))
    for base, recovery in (place, False), (f"{NODE_DATA}/{node.recovery_folder}", True):
        for name in files.names_in(f"{base}/calls"):
            where = f"{base}/calls/{name}"
            tool = (files.json(f"{where}/request.meta.json") or {}).get("tool", name)
            call = {"call": len(events), "tool": tool, "folder": f"calls/{name}", "recovery": recovery}
            events += [valued("subcall_started", where, **call), valued("subcall_recorded", where, **call)]
    for seq, name in enumerate(files.names_in(f"{place}/stream_reads")):
        where = f"{place}/stream_reads/{name}"
        meta = files.json(f"{where}/meta.json") or {}
        read = {"read": seq, "stream": meta.get("stream", name), "sampled_at": meta.get("sampled_at")}
        events.append(valued("stream_read", where, folder=f"stream_reads/{name}", **read))
    return events, place
