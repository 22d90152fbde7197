"""Connectors: the one way from a workflow to an arm or a simulator."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import attrs

from gap_core.errors import BadInput
from gap_core.findings import suggest
from gap_core.options import Option

if TYPE_CHECKING:
    from gap_core.plugins import Plugins
    from gap_core.types import Observation

RESERVED_PREFIXES = ("robot", "sim")
"""Only connectors may give tools under these names."""

_Self = TypeVar("_Self", bound="Connector")


class Connector:
    """An open arm or simulator. Subclass it, and use it as a context manager.

    Any method may be called from any thread, also while a tool is moving the arm.
    """

    def tools(self) -> Iterable[Callable[..., Any]]:
        """The `@tool` functions or bound methods that it gives; by default, its own marked methods."""
        from gap_core.tools import marked_in

        return marked_in(self)

    def begin_run(self) -> None:
        """A run is about to start: lift the `stop` of an earlier one."""

    def stop(self) -> None:
        """Stop moving now, and return at once. Called at most once in a run."""

    def observer(self) -> Callable[[], Observation] | None:
        """The function that the observation stream polls, if there is one."""
        return None

    def world(self) -> Any | None:
        """A snapshot of the true state of the scene for checkpoints, where that is known."""
        return None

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


def open_connector(plugins: Plugins, kind: str, target: str | os.PathLike[str], **options: Any) -> Connector:
    """Open the connector that has this name, or that opens files like this one."""
    name = os.fspath(target)
    offered = [factory for factory in plugins.connectors.records() if factory.kind == kind]
    matching = [
        factory for factory in offered if name == factory.name or name.lower().endswith(factory.suffixes)
    ]
    if not matching:
        known = [factory.name for factory in offered]
        advice = plugins.absent("connector", name if known else "tabletop") or suggest(name, known)
        raise BadInput(f"There is no {kind} connector for {name!r}. {advice}{plugins.failures_note()}")
    factory = plugins.connectors[matching[0].name]
    known = [option.name for option in factory.options]
    for option in options:
        if option not in known:
            raise BadInput(
                f"The connector {factory.name!r} has no option {option!r}. {suggest(option, known)}"
            )
    return factory.open(name, **options)


def sim(scene: str | os.PathLike[str] = "tabletop", **options: Any) -> Connector:
    """Open a simulated scene, by its name or its file, with options such as `seed`."""
    from gap_core.plugins import load_plugins

    return open_connector(load_plugins(), "sim", scene, **options)


def real(robot: str, **options: Any) -> Connector:
    """Connect to a real robot."""
    from gap_core.plugins import load_plugins

    return open_connector(load_plugins(), "real", robot, **options)
