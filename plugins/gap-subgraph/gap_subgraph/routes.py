"""Where a subgraph's exits lead, at the places that call it."""

from collections.abc import Mapping
from typing import Any

from gap_core.extensions import Setup
from gap_core.model import END, Node, Subgraph, Workflow

EXIT_KEY = "_exit"
BY_EXIT = ("exit", EXIT_KEY)
"""The values of `router_field` that read it."""


def failure_exits(subgraph: Subgraph, setup: Setup) -> set[str]:
    """The exit nodes after which its workflow can only fail. None count if all would."""
    if subgraph.exit.router_field is not None:
        return set()
    exits = set(subgraph.exit.success_values)
    failing = {name for name in exits if fails_the_run(name, subgraph, setup)}
    return failing if failing != exits else set()


def fails_the_run(exit_value: str, subgraph: Subgraph, setup: Setup) -> bool:
    """Whether every call site routes an exit where its workflow can only fail."""
    workflow = setup.workflow.owner_of(subgraph)
    ways = setup.once((failure_exits, workflow), setup.flow(workflow).ways_to_failure)
    for site in setup.once((_call_sites, workflow), lambda: _call_sites(workflow))[subgraph.name]:
        edge = workflow.conditional_edges.get(site)
        if not (edge and edge.router_field in BY_EXIT and (site, edge.target(exit_value)) in ways):
            return False
    return True


def _call_sites(workflow: Workflow) -> dict[str, list[str]]:
    sites: dict[str, list[str]] = {}
    for name, node in workflow.nodes.items():
        if node.type == "subgraph":
            sites.setdefault(node.fields["ref"], []).append(name)
    return sites


def leads_straight_to_success(
    site: Node, result: Mapping[str, Any], workflow: Workflow, setup: Setup
) -> bool:
    """Whether a call site's result takes the run to a success end, with nothing but noops on the way."""
    flow = setup.flow(workflow)
    onward = [target for source, target in workflow.edges if source == site.name]
    if edge := workflow.conditional_edges.get(site.name):
        field = EXIT_KEY if edge.router_field in BY_EXIT else edge.router_field or ""
        chosen = edge.target(result.get(field))
        onward = [chosen] if chosen and chosen != END else onward
    for name in onward:  # It grows as it is read.
        if name in workflow.nodes and workflow.nodes[name].type == "noop":
            onward += [target for target in flow.successors[name] if target not in onward]
    # At END nothing handles it, and another branch may succeed.
    unhandled = all(name == END or workflow.nodes[name].type == "noop" for name in onward)
    return unhandled or any(flow.ends.get(name) == "success" for name in onward)
