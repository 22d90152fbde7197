"""The hooks of gap-libero."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gap_core import hookimpl
from gap_core.commands import Example
from gap_core.connector import Connector, ConnectorFactory
from gap_core.options import Option
from gap_libero.tasks import matching
from gap_robot_connector import TOOL_PREFIXES
from gap_robot_connector.plugin import SEED, VIDEO

_OPTIONS = (
    Option("task", "The LIBERO task, such as libero_object/0."),
    SEED,
    VIDEO,
    Option("pixels", "The side of LIBERO's frames.", 512, "--pixels", {"type": int, "metavar": "N"}),
)


@hookimpl
def gap_connectors() -> list[ConnectorFactory]:
    return [
        ConnectorFactory(
            "libero",
            "sim",
            _open,
            _tools,
            "A task of LIBERO or LIBERO-PRO, named as in libero_object/0",
            options=_OPTIONS,
            prefixes=("libero_",),
            tasks=matching,
            tool_prefixes=TOOL_PREFIXES,
        )
    ]


@hookimpl
def gap_examples() -> list[Example]:
    folder = Path(__file__).with_name("examples") / "libero"
    return [Example("libero", "One workflow for LIBERO's tasks.", folder, ("--sim", "libero_object/0"))]


def _open(target: str, task: str | None = None, **options: Any) -> Connector:
    from gap_core.errors import BadInput
    from gap_libero.connector import LiberoConnector

    if task is not None and target not in ("libero", task):
        raise BadInput(f"Both {target!r} and task={task!r} name the task. Give one.")
    return LiberoConnector(target if task is None else task, **options)


def _tools() -> list[Callable[..., Any]]:
    from gap_core.tools import marked_in
    from gap_libero.connector import LiberoConnector

    return marked_in(LiberoConnector)
