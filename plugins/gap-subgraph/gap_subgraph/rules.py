"""Rules on subgraphs, and on the places that call them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gap_core.findings import Finding, error, listing, suggest, warning
from gap_core.model import Node, Subgraph
from gap_core.validation import Check, Rule
from gap_core.values.shapes import Shape
from gap_subgraph.node import input_sources
from gap_subgraph.routes import BY_EXIT, EXIT_KEY


def _call_sites(check: Check) -> list[tuple[Node, Subgraph]]:
    subgraphs = check.workflow.subgraphs
    calls = (node for node in check.workflow.nodes.values() if node.type == "subgraph")
    return [(node, subgraphs[node.fields["ref"]]) for node in calls if node.fields["ref"] in subgraphs]


def _entries(check: Check) -> Iterator[Finding]:
    workflow = check.workflow
    for node in workflow.nodes.values():
        if node.type == "subgraph" and (ref := node.fields["ref"]) not in workflow.subgraphs:
            fix = check.suggest(ref, workflow.subgraphs, 'Define it under "subgraphs".')
            yield error("W7", (*node.path, "ref"), f"There is no subgraph {ref!r}.", fix)
        elif node.name in workflow.subgraphs and node.type in ("tool", "script", "router"):
            message = f"A subgraph is named {node.name!r} too, and the result's outputs could hold only one of them."
            yield error("name-clash", node.path, message, "Rename one of them.")


def _interfaces(check: Check) -> Iterator[Finding]:
    for subgraph in check.workflow.subgraphs.values():
        for name, type_name in subgraph.inputs.items():
            if Shape.named(type_name) is None:
                fix = suggest(
                    type_name, Shape.names(), "Use a name from gap_core.types, a plain type, or Any."
                )
                yield error(
                    "unknown-type", (*subgraph.path, "inputs", name), f"Unknown type {type_name!r}.", fix
                )
        for name, ref in subgraph.outputs.items():
            if name == EXIT_KEY:
                yield error(
                    "S6", ref.path, f"{EXIT_KEY!r} is reserved for the exit value.", "Rename the output."
                )
            elif ref.reads_input:
                yield from check.input_faults(subgraph, ref, "S6")
            elif ref.head not in subgraph.nodes:
                message = f"The output {name!r} binds to {ref.head!r}, which is not a node of this subgraph."
                yield error("S6", ref.path, message, check.suggest(ref.head, subgraph.nodes))
            elif isinstance(fault := check.follow(ref, subgraph), Finding):
                yield fault


def _exits(check: Check) -> Iterator[Finding]:
    for subgraph in check.workflow.subgraphs.values():
        nodes, on_error = subgraph.nodes, subgraph.on_error
        path = (*subgraph.path, "exit", "success_values")
        if not subgraph.exit.success_values:
            yield error("S7", path, "The subgraph has no success value.", "List the exits that it can take.")
        for index, value in enumerate(subgraph.exit.success_values):
            if subgraph.exit.router_field is not None:
                if value in nodes:
                    message = f"{value!r} is a node's name, but the exit is read from a field."
                    yield error(
                        "S11", (*path, index), message, "Rename one of them, or make router_field null."
                    )
            elif value not in nodes or nodes[value].type != "noop":
                fix = f'Add "{value}": {{"type": "noop"}}, with an edge to END.'
                yield error("S11", (*path, index), f"The exit {value!r} is not a noop node.", fix)
        path = (*subgraph.path, "on_error")
        if on_error in nodes:
            yield error("S9", path, f"{on_error!r} is a node's name.", "Give the failure a name of its own.")
        if any(on_error in edge.mapping.values() for edge in subgraph.conditional_edges.values()):
            fix = "That exit is taken by raising an error, not by an edge."
            yield error("S10", path, f"{on_error!r} is the target of a conditional edge.", fix)


def _exit_routes(check: Check) -> Iterator[Finding]:
    for site, subgraph in _call_sites(check):
        edge, on_error = check.workflow.conditional_edges.get(site.name), subgraph.on_error
        if edge and edge.router_field in BY_EXIT:
            exits = [*subgraph.exit.success_values, *([] if on_error is None else [on_error])]
            if unmapped := [value for value in exits if value not in edge.mapping]:
                path = ("conditional_edges", site.name, "mapping")
                message = f"{subgraph.name!r} can exit with {listing(unmapped)}, which this mapping lacks."
                yield error("unmapped-exit", path, message, "Map each exit to a node.")


def _first_before(check: Check, names: Iterable[str], second: str) -> str | None:
    """The first of `names`, which are sorted by their earliest step, that can run before `second`."""
    flow = check.setup.flow(check.workflow)
    earliest, latest = flow.steps
    for name in names:
        if flow.can_run_before(name, second):
            return name
        if not flow.back_edges and second in latest and earliest.get(name, 0) >= latest[second]:
            break
    return None


def _wiring(check: Check) -> Iterator[Finding]:
    """Where each input of each call site comes from."""
    sites, flow = _call_sites(check), check.setup.flow(check.workflow)
    called = {site.name: subgraph for site, subgraph in sites}
    producers: dict[str, list[str]] = {}
    for site_name in sorted(called, key=lambda name: flow.steps[0].get(name, 0)):
        for output in called[site_name].outputs:
            producers.setdefault(output, []).append(site_name)

    read_by_name: set[str] = set()
    for site, subgraph in sites:
        sources = input_sources(subgraph, check.setup)
        for name, type_name in subgraph.inputs.items():
            if name in site.inputs or site.name in flow.handed_to:
                continue
            read_by_name.add(name)
            path = (*subgraph.path, "inputs", name)
            if (earlier := _first_before(check, producers.get(name, ()), site.name)) is None:
                message = f"At {site.name!r}, nothing gives {subgraph.name!r} its input {name!r}."
                source = "observation_stream" if type_name == "ObservationStream" else sources[name]
                check.need_input(source, "W8", path, message)
            else:
                producer = called[earlier]
                given = check.follow(producer.outputs[name], producer)
                if isinstance(given, Shape) and not given.fits(Shape.named(type_name) or Shape()):
                    message = (
                        f"{producer.name!r} binds {name!r} to {given.name}, but {type_name} is declared here."
                    )
                    yield error("wrong-type", path, message, "Make the two agree, or rename one.")

    for name in sorted(read_by_name):
        rivals = list(dict.fromkeys(called[site_name] for site_name in producers.get(name, ())))
        if len(rivals) > 1:
            message = (
                f"{listing(each.name for each in rivals)} all bind {name!r}, and the last to finish wins."
            )
            fix = "If that is not meant, rename one, or wire the input at its call site."
            yield warning("shadowed-output", rivals[1].outputs[name].path, message, fix)


RULES = [
    Rule("W7", _entries),
    Rule("W8", _wiring),
    Rule("S6", _interfaces),
    Rule("S7 S9 S10 S11", _exits),
    Rule("exit routes", _exit_routes),
]
