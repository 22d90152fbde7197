"""What goes to the processes that run episodes, and what comes back: plain data, as msgpack."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

import attrs
import cattrs
import msgpack  # type: ignore[import-untyped]

from gap_core.errors import PipelineError

_T = TypeVar("_T")

FALSE_SUCCESS = "FalseSuccess"


@attrs.frozen
class Job:
    """What the episodes of one evaluation share. Its paths are the user's own, and absolute."""

    graphs: list[str]
    arguments: list[str]
    """Those of `gap run`."""
    paths: dict[int, str]
    """The arguments that name a file which is copied, by their index."""
    files: dict[str, bytes]
    folder: str
    """The user's working folder."""
    in_place: bool
    """Whether episodes run on the user's machine, where what was not copied can be reached too."""
    environment: dict[str, str]
    versions: dict[str, str]
    timeout_s: float
    fps: int | None = None
    """With --lerobot, the rate at which successes are recorded."""


@attrs.frozen
class Episode:
    graph: int
    seed: int | None = None
    cassette_name: str | None = None
    cassette: bytes = b""
    task: str | None = None


@attrs.frozen
class Order:
    """An episode as one process runs it, with that machine's paths."""

    arguments: list[str]
    folder: str
    scratch: str
    versions: dict[str, str]
    fps: int | None = None


@attrs.frozen
class Failure:
    node: str | None
    """The node to look at, or None if the episode failed outside every node."""
    error: str
    """The error's class; `Crashed`, `TimedOut` or `FalseSuccess`; or the route that led to a failure end node."""
    message: str


@attrs.frozen
class NodeTime:
    visits: int
    total_s: float


@attrs.frozen
class Reply:
    status: Literal["ran", "refused", "unusable", "lost"] = "ran"
    """`refused`: bad input. `unusable`: this worker can run no episode. `lost`: the worker shut down meanwhile."""
    failure: Failure | None = None
    duration_s: float = 0.0
    node_times: dict[str, NodeTime] = attrs.field(factory=dict)
    output: str = ""
    """The end of what a failed episode printed."""
    trace: dict[str, bytes] = attrs.field(factory=dict)
    """The files of a failed episode's trace."""
    links: dict[str, str] = attrs.field(factory=dict)
    """The further names of those files: an array that passed through five nodes is sent once."""
    recording: bytes | None = None
    """With --lerobot, a success's frames. It is empty if the arm took no step."""
    warnings: list[str] = attrs.field(factory=list)
    files_read: dict[str, str] = attrs.field(factory=dict)
    """The state of each file that the episode read outside the copy."""
    tainted: bool = False
    """Whether the process must not run another episode, as it died or left threads running."""
    within_step_limit: bool | None = None


CONVERTER = cattrs.Converter()
CONVERTER.register_structure_hook(bytes, lambda value, _: memoryview(value).tobytes())


def encode(message: Any) -> bytes:
    packed: bytes = msgpack.packb(CONVERTER.unstructure(message), unicode_errors="surrogatepass")
    return packed


def decode(packed: bytes, kind: type[_T]) -> _T:
    try:
        data = msgpack.unpackb(packed, strict_map_key=False, unicode_errors="surrogatepass")
        return CONVERTER.structure(data, kind)
    except (cattrs.BaseValidationError, ValueError, TypeError) as fault:
        raise PipelineError(
            f"A {kind.__name__} could not be read. Install the same gap-eval here and on every worker."
        ) from fault
