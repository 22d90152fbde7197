"""Rules on subgraphs, and on the places that call them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from gap_core.findings import Finding, error, listing, suggest, warning
from gap_core.model import Node, Subgraph, Workflow
from gap_core.validation import Check, Rule
from gap_core.values.shapes import Shape
from gap_subgraph.error_names import error_name_faults
from gap_subgraph.node import input_sources
from gap_subgraph.routes import BY_EXIT, EXIT_KEY


def _call_sites(workflow: Workflow) -> list[tuple[Node, Subgraph]]:
    subgraphs = workflow.subgraphs
    calls = (node for node in workflow.nodes.values() if node.type == "subgraph")
    return [(node, subgraphs[node.fields["ref"]]) for node in calls if node.fields["ref"] in subgraphs]


def _entries(check: Check, workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        if node.type == "subgraph" and (ref := node.fields["ref"]) not in workflow.subgraphs:
            fix = check.suggest(ref, workflow.subgraphs, 'Define it under "subgraphs".')
            yield error("W7", (*node.path, "ref"), f"There is no subgraph {ref!r}.", fix)
        elif node.name in workflow.subgraphs and check.setup.kinds[node.type].reported:
            message = f"A subgraph is named {node.name!r} too, and the result's outputs could hold only one of them."
            yield error("name-clash", node.path, message, "Rename one of them.")


def _interfaces(check: Check, workflow: Workflow) -> Iterator[Finding]:
    for graph in (workflow, *workflow.subgraphs.values()):
        for name, type_name in graph.inputs.items():
            if Shape.named(type_name) is None:
                fix = suggest(
                    type_name, Shape.names(), "Use a name from gap_core.types, a plain type, or Any."
                )
                yield error(
                    "unknown-type", (*graph.path, "inputs", name), f"Unknown type {type_name!r}.", fix
                )
        for name, ref in graph.outputs.items():
            if name == EXIT_KEY:
                yield error(
                    "S6", ref.path, f"{EXIT_KEY!r} is reserved for the exit value.", "Rename the output."
                )
            elif ref.reads_input:
                yield from check.input_faults(graph, ref, "S6")
            elif ref.head not in graph.nodes:
                message = f"The output {name!r} binds to {ref.head!r}, which is not a node of this scope."
                yield error("S6", ref.path, message, check.suggest(ref.head, graph.nodes))
            elif isinstance(fault := check.follow(ref, graph), Finding):
                yield fault


def _exits(check: Check, workflow: Workflow) -> Iterator[Finding]:
    for subgraph in workflow.subgraphs.values():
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
        for name in subgraph.catch:
            yield from error_name_faults(name, (*subgraph.path, "catch", name))
        path = (*subgraph.path, "on_error")
        if on_error in nodes:
            yield error("S9", path, f"{on_error!r} is a node's name.", "Give the failure a name of its own.")
        if any(on_error in edge.mapping.values() for edge in subgraph.conditional_edges.values()):
            fix = "That exit is taken by raising an error, not by an edge."
            yield error("S10", path, f"{on_error!r} is the target of a conditional edge.", fix)


def _exit_routes(check: Check, workflow: Workflow) -> Iterator[Finding]:
    for site, subgraph in _call_sites(workflow):
        edge = workflow.conditional_edges.get(site.name)
        if edge and edge.router_field in BY_EXIT:
            exits = list(subgraph.exits().mapping)
            if unmapped := [value for value in exits if value not in edge.mapping]:
                path = (*workflow.path, "conditional_edges", site.name, "mapping")
                message = f"{subgraph.name!r} can exit with {listing(unmapped)}, which this mapping lacks."
                yield error("unmapped-exit", path, message, "Map each exit to a node.")


def _first_before(check: Check, workflow: Workflow, names: Iterable[str], second: str) -> str | None:
    """The first of `names`, which are sorted by their earliest step, that can run before `second`."""
    flow = check.setup.flow(workflow)
    earliest, latest = flow.steps
    for name in names:
        if flow.can_run_before(name, second):
            return name
        if not flow.back_edges and second in latest and earliest.get(name, 0) >= latest[second]:
            break
    return None


def _wiring(check: Check, workflow: Workflow) -> Iterator[Finding]:
    """Where each input of each call site comes from."""
    sites, flow = _call_sites(workflow), check.setup.flow(workflow)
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
            if (
                earlier := _first_before(check, workflow, producers.get(name, ()), flow.place_of(site.name))
            ) is None:
                message = f"At {site.name!r}, nothing gives {subgraph.name!r} its input {name!r}."
                source = "observation_stream" if type_name == "ObservationStream" else sources[name]
                check.need_input(source, "W8", path, message, workflow)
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


def _of_each_workflow(name: str, faults: Callable[[Check, Workflow], Iterator[Finding]]) -> Rule:
    return Rule(
        name, lambda check: (fault for each in check.workflow.family for fault in faults(check, each))
    )


RULES = [
    _of_each_workflow("W7", _entries),
    _of_each_workflow("W8", _wiring),
    _of_each_workflow("S6", _interfaces),
    _of_each_workflow("S7 S9 S10 S11", _exits),
    _of_each_workflow("exit routes", _exit_routes),
]
