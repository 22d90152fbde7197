"""Node kinds: what a plugin says so that a workflow can use a new `type` of node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from gap_core.model import Field, Graph, Node
from gap_core.tools import OPEN, Signature

if TYPE_CHECKING:
    from gap_core.compiler import Compiler
    from gap_core.context import Frame, NodeContext
    from gap_core.extensions import Setup

__all__ = ["Action", "Field", "NodeKind", "NodeWrapper"]


@attrs.frozen(eq=False)
class Action:
    """What a node does on each visit. Vary one with `attrs.evolve`."""

    run: Callable[[NodeContext, dict[str, Any]], Any]
    """Called as `run(ctx, arguments)`, and returns the node's output."""
    contains_nodes: bool = False
    """It runs other nodes, so a `PipelineError` from it already names its node, and is not wrapped."""


@attrs.frozen
class NodeKind:
    name: str
    compile: Callable[[Node, Graph, Compiler], Action]
    """Called once for each node, after validation has passed."""
    fields: Mapping[str, Field] = attrs.field(factory=dict)
    signature: Callable[[Node, Graph, Setup], Signature] = lambda node, graph, setup: OPEN
    """What the node takes and returns. The core checks and filters its `inputs` against this."""
    hands_to: Callable[[Node, Graph], Iterable[str]] | None = None
    """The nodes that it may run as copies. They need no edge, and their parameters are checked late."""
    runs: Callable[[Node, Graph], Iterable[str]] | None = None
    """The nodes that it runs by `run_copy`, as parts of itself: with their own inputs, and with no edges."""
    route_fields: Mapping[str | None, str] = attrs.field(factory=dict)
    """Special values of `router_field`, each with the key of the output that it reads."""
    top_level_only: bool = False
    needs_way_out: bool = True
    summary: str = ""
    instant: bool = False
    """It returns at once, so it needs no thread beside the other nodes of its super-step."""
    reported: bool = True
    """Whether a top-level node's output appears in the result's `outputs`."""
    end_status: Callable[[Node], Literal["success", "failure"]] | None = None
    """For a node that ends the run: with which status. It is visited once the top-level scope has closed."""


@attrs.frozen
class NodeWrapper:
    """Adds keys to kinds that exist, and a layer around the visits of the nodes that it applies to."""

    name: str
    kinds: tuple[str, ...]
    applies: Callable[[Node], bool]
    wrap: Callable[[Action, Node, Graph, Compiler], Action]
    fields: Mapping[str, Field] = attrs.field(factory=dict)
    hands_to: Callable[[Node, Graph], Iterable[str]] | None = None
    runs: Callable[[Node, Graph], Iterable[str]] | None = None
    keeps_output: bool = False
    """Whether a reference to the node reads what its kind returns, so that validation can check it."""
    needs_way_out: bool = True
    summary: str = ""
    order: int = 50
    """Its place among the other wrappers and `Setup.visit_layers`. Lower lies further out."""
    copies_only: Callable[[Node], Iterable[str]] = lambda node: ()
    """The nodes that its static edges never start, because it runs them as copies."""
    launch: Callable[[Node, Graph, Compiler], Callable[[Frame], Any]] | None = None
    """For a node that runs in the background: makes what is called when an edge reaches it.

    That starts the visit with `Frame.keep` and `run_copy`, and at once returns a `Live` as the node's output.
    """
