"""What a cassette holds, in whichever container."""

from __future__ import annotations

from typing import Any

import attrs

from gap_core.dispatch import ABSENT, CONTACT, OPTIONAL
from gap_core.signature import Signature

VERSION = 2
"""Version 1 is AgentCanvas's."""


@attrs.frozen
class Manifest:
    """The interface of one external tool."""

    signature: Signature
    summary: str = ""
    tags: list[str] = attrs.field(factory=list)
    streaming: bool = False

    @property
    def optional(self) -> bool:
        return OPTIONAL in self.tags

    @property
    def is_tool(self) -> bool:
        """Whether a workflow can name it, unlike a stream's read or a tool that nothing provided."""
        return CONTACT not in self.tags and ABSENT not in self.tags


@attrs.frozen
class Raised:
    """An exception."""

    classes: list[str]
    """Its class and then the bases, each as `module:qualname`."""
    message: str
    args: list[Any] = attrs.field(factory=list)
    attributes: dict[str, Any] = attrs.field(factory=dict)

    @property
    def name(self) -> str:
        return self.classes[0].replace(":", ".").rpartition(".")[2] if self.classes else "Exception"

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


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


@attrs.frozen
class Cut:
    """How far the branches of one fork had come when a failure cancelled them."""

    failed: str
    """The address of the visit that failed first."""
    finished: list[str]
    calls: int


@attrs.frozen
class Ending:
    """What went wrong in the recorded run, if anything did."""

    failure: Raised | None = None
    interrupted: bool = False
    """Whether the failure came from no node, as Ctrl-C does, so that a replay must bring it about."""
    cuts: dict[str, Cut] = attrs.field(factory=dict)
    """By the name of the fork."""
    workers: int = 1


@attrs.frozen
class Header:
    version: int
    manifests: dict[str, Manifest]
    ending: Ending = attrs.field(factory=Ending)
