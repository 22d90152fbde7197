"""Which streams a workflow uses, and whether it may."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gap_core.errors import BadInput
from gap_core.extensions import Setup
from gap_core.findings import Finding, error
from gap_core.model import Node
from gap_core.options import checked_number
from gap_core.validation import Check, Rule

OBSERVATIONS = "observation_stream"
OBSERVATIONS_TYPE = "ObservationStream"
RATE_KEY = "observation_stream_hz"


def is_streaming(node: Node) -> bool:
    return node.fields.get("streaming") is True


def first_use_of_observations(setup: Setup) -> tuple[str | int, ...] | None:
    workflow = setup.workflow
    refs = [ref for graph in workflow.graphs for node in graph.nodes.values() for ref in node.refs]
    for graph in workflow.graphs:
        refs += graph.outputs.values()
        for name, type_name in graph.inputs.items():
            if name == OBSERVATIONS or type_name == OBSERVATIONS_TYPE:
                return (*graph.path, "inputs", name)
    return next((ref.path for ref in refs if ref.reads_input and ref.parts[:1] == [OBSERVATIONS]), None)


def checked_rate(setting: str, value: Any) -> float:
    return checked_number(setting, value, minimum=0.001)


def _pure_sources(check: Check) -> Iterator[Finding]:
    fix = "A streaming node never completes. Start its readers from the node before it."
    for graph in check.workflow.graphs:
        streams = {name for name, node in graph.nodes.items() if is_streaming(node)}
        for index, (source, _) in enumerate(graph.edges if streams else ()):
            if source in streams:
                yield error(
                    "S3", (*graph.path, "edges", index), f"An edge leaves the stream {source!r}.", fix
                )
        for source in filter(streams.__contains__, graph.conditional_edges):
            path = (*graph.path, "conditional_edges", source)
            yield error("S3", path, f"A conditional edge leaves the stream {source!r}.", fix)


def _contracts(check: Check) -> Iterator[Finding]:
    for graph in check.workflow.graphs:
        for node in graph.nodes.values():
            try:
                tool = check.setup.tools.find(node.fields["tool"]) if node.type == "tool" else None
            except BadInput:
                continue  # The core reports a name that clashes.
            if tool is None or tool.streaming == is_streaming(node):
                continue
            if tool.streaming:
                message = f"{tool.name} is a streaming tool, so this node would never complete."
                yield error("S4", node.path, message, 'Add "streaming": true.')
            else:
                fix = "Remove this key, or mark the tool with @tool(streaming=True)."
                yield error("S4", (*node.path, "streaming"), f"{tool.name} is not a streaming tool.", fix)


def _observations(check: Check) -> Iterator[Finding]:
    setup, rate = check.setup, check.workflow.meta.get(RATE_KEY)
    try:
        if rate is not None:
            checked_rate("The rate", rate)
    except BadInput:
        fix = "Give the polls per second, such as 10."
        yield error("bad-value", ("meta", RATE_KEY), f"{rate!r:.40} is not a rate.", fix)
    used_at, connector = setup.shared[OBSERVATIONS], setup.connector
    if not used_at or setup.offline:
        return
    if connector is None and setup.entry != "validate":
        fix = setup.tools.advice("robot.get_observation")
        yield error("no-observations", used_at, "The observation stream has nothing to poll.", fix)
    elif connector is not None and connector.observer() is None:
        message = "The observation stream has nothing to poll, as this connector has no observer."
        yield error("no-observations", used_at, message, "Use a connector that has one.")


RULES = [
    Rule("S3", _pure_sources),
    Rule("S4", _contracts, needs_code=True),
    Rule("observation stream", _observations),
]
