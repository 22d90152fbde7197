"""What a cassette holds, in whichever container."""

from __future__ import annotations

from typing import Any

import attrs

from gap_codec import Manifest, Raised

VERSION = 3
"""Version 1 is AgentCanvas's. Version 2 lacks some fields, which have defaults."""


@attrs.frozen
class Call:
    tool: str
    at: str = ""
    """The address of the visit that made it."""
    arguments: dict[str, Any] = attrs.field(factory=dict)
    """As `arguments.summarise` gives them."""
    result: Any = None
    error: Raised | None = None
    after: int = -1
    """The number of the last call that the graph, and not timing, put before this one."""
    cancelled: bool = False
    """Whether a cancellation cut it short. It has no result then."""


@attrs.frozen
class Cut:
    """How far a branch had come when it was cancelled."""

    failed: str
    """The address of the visit whose failure or result cancelled it. It is empty for a cause outside the branch."""
    finished: list[str]
    calls: int
    expired: bool = False
    """Whether that cause was its deadline."""
    returned: bool = False
    """Whether its work was already over, and its thread free."""


@attrs.frozen
class Ending:
    """What went wrong in the recorded run, if anything did."""

    failure: Raised | None = None
    interrupted: bool = False
    """Whether the failure came from no node, as Ctrl-C does, so that a replay must bring it about."""
    cuts: dict[str, Cut] = attrs.field(factory=dict)
    """By the name of the branch."""
    workers: int = 1


@attrs.frozen
class Declaration:
    """A tool's parameter or result, as text."""

    hint: str = "Any"
    digests: dict[str, str] = attrs.field(factory=dict)
    """For each class or alias behind the hint, a text that changes when its definition does."""
    default: str | None = None


Interface = dict[str, Declaration]
"""By the parameter's name, or `KWARGS`, or `RETURN`."""
KWARGS, RETURN = "**kwargs", "return"
UNKNOWN = "<unknown>"
"""A default that is computed."""


@attrs.frozen
class Header:
    version: int
    manifests: dict[str, Manifest]
    ending: Ending = attrs.field(factory=Ending)
    misdeclared: list[str] = attrs.field(factory=list)
    """The tools whose source did not tell their signature, as when a decorator supplies a parameter."""
    hints: dict[str, Interface] = attrs.field(factory=dict)
    """The type hints in each tool's source, where that was found."""
    inputs: dict[str, Any] = attrs.field(factory=dict)
    """Those of the run. A trace holds them, and a cassette does not."""
    lacking_inputs: dict[str, str] = attrs.field(factory=dict)
    """Why a trace lacks each of the others."""
