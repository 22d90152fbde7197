"""Node kinds: what a plugin says so that a workflow can use a new `type` of node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from gap_core.signature import OPEN, Signature

if TYPE_CHECKING:
    from gap_core.compiler import Compiler
    from gap_core.extensions import Setup
    from gap_core.model import Graph, Node


@attrs.frozen
class Field:
    """A key of a node. `type` is any hint that cattrs can structure."""

    type: Any
    help: str = ""
    required: bool = False


@attrs.define(eq=False, weakref_slot=False)
class Action:
    """What a node does on each visit. Vary one with `attrs.evolve`."""

    run: Callable[[Any, dict[str, Any]], Any]
    """Called as `run(ctx, arguments)`, and returns the node's output."""
    needs_context: bool = True
    """If not, `run` may be handed a plain `Frame`, which saves making a `NodeContext`."""
    instant: bool = False
    """It returns at once, so it runs on the scheduler's thread before the rest of its super-step."""
    bare: bool = False
    """It makes its own visit (see `Compiler.visitor`), and is handed only a `Frame` and overrides."""
    contains_nodes: bool = False
    """It runs other nodes, so a `PipelineError` from it is already worded and passes unwrapped."""
    stands_in: bool = False
    """It may call `ctx.stand_in`."""
    copies_only: tuple[str, ...] = ()
    """Nodes that its static edges never start, because it runs them as copies."""
    reported: bool = True
    """Whether a top-level node's output appears in the result's `outputs`."""
    ends_run: Literal["success", "failure"] | None = None
    """Reaching it closes the top-level scope with this status. It runs after that."""


class NodeFault(Exception):
    """Raised by `NodeKind.signature` when what a node names cannot be found or loaded."""

    def __init__(self, code: str, field: str, message: str, fix: str) -> None:
        super().__init__(f"{message} {fix}")
        self.code, self.field, self.message, self.fix = code, field, message, fix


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
    route_fields: Mapping[str | None, str] = attrs.field(factory=dict)
    """Special values of `router_field`, each with the key of the output that it reads."""
    top_level_only: bool = False
    needs_way_out: bool = True
    summary: str = ""


@attrs.frozen
class NodeWrapper:
    """Adds keys and behaviour to kinds that exist, as `streaming` does to tool and script nodes."""

    name: str
    kinds: tuple[str, ...]
    applies: Callable[[Node], bool]
    wrap: Callable[[Action, Node, Graph, Compiler], Action]
    fields: Mapping[str, Field] = attrs.field(factory=dict)
    hands_to: Callable[[Node, Graph], Iterable[str]] | None = None
    needs_way_out: bool = True
    summary: str = ""
