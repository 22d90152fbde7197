"""Connectors: the one way from a workflow to an arm or a simulator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import attrs

from gap_core.options import Option
from gap_core.tools import marked_in

if TYPE_CHECKING:
    from gap_core.types import Observation

__all__ = ["Connector", "ConnectorFactory"]

_Self = TypeVar("_Self", bound="Connector")


class Connector:
    """An open arm or simulator. Subclass it, and use it as a context manager.

    One run holds it at a time, from its first call of one of its tools until the run ends.
    Any method may be called from any thread, also while a tool is moving the arm.
    """

    simulated = False
    """Whether its time passes only in the control steps that it reports, by `ctx.stepped`."""

    opened_as: tuple[str, str, dict[str, Any]] | None = None
    """The kind, the target and the options that open it again, if a `ConnectorFactory` opened it."""

    def tools(self) -> Iterable[Callable[..., Any]]:
        """The `@tool` functions or bound methods that it gives; by default, its own marked methods."""
        return marked_in(self)

    def begin_run(self) -> None:
        """Lift any `stop`. Called as a run takes the connector, and once the calls that a stop ended have returned."""

    def stop(self) -> None:
        """Stop moving now, return at once, and refuse to move until `begin_run`."""

    def end_run(self) -> None:
        """The run that held it is over: end any motion that it left going. What this raises fails that run."""

    def is_moving(self) -> bool:
        """Whether a motion goes on by itself, after the call that began it has returned."""
        return False

    def observer(self) -> Callable[[], Observation] | None:
        """The function that the observation stream polls, if there is one."""
        return None

    def world(self) -> Any | None:
        """A snapshot of the true state of the scene for checkpoints, where that is known."""
        return None

    def snapshot(self) -> Any | None:
        """Its state as plain data and arrays, from which `restore` resumes a run, also in another process.

        A trace takes one after each call of its tools, so it must be quick.
        """
        return None

    def restore(self, snapshot: Any) -> None:
        """A simulator takes exactly that state. A real arm moves nothing, and raises `BadInput` unless it is in it."""

    def close(self) -> None:
        """Release the device. Closing twice is harmless."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


@attrs.frozen
class ConnectorFactory:
    """Opens a connector for `--sim NAME`, `--real NAME`, `gap.connector.sim` or `gap.connector.real`."""

    name: str
    kind: Literal["sim", "real"]
    open: Callable[..., Connector]
    """Called as `open(target, **options)`, where `target` is what the user named. It raises `BadInput`."""
    tools: Callable[[], Iterable[Callable[..., Any]]] = tuple
    """Its `@tool` functions or unbound methods, to list and check them with nothing opened."""
    summary: str = ""
    suffixes: tuple[str, ...] = ()
    """It also opens files whose names end so."""
    options: tuple[Option, ...] = ()
    """The keywords that `open` takes. `gap run` offers each as a flag, and passes on those given."""
    prefixes: tuple[str, ...] = ()
    """It also opens the names that begin so, unless they are such files."""
    tasks: Callable[[str], Mapping[str, int]] | None = None
    """For a benchmark: the tasks that a name or pattern stands for, each with its number of seeds.

    Their names are `SUITE/TASK`, and each can be opened. It raises `BadInput`.
    """
    tool_prefixes: tuple[str, ...] = ()
    """Those of its tools' names, other than `robot` and `sim`."""
