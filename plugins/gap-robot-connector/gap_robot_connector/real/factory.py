"""Offering a real arm as `--real NAME`."""

from collections.abc import Callable
from typing import Any

from gap_core.connector import Connector, ConnectorFactory
from gap_core.options import Option
from gap_robot_connector import TOOL_PREFIXES

_OPTIONS = (
    Option("cell", "The real robot's home, limits and cameras.", None, "--cell", {"metavar": "FILE"}),
    Option(
        "yes",
        "Move the real robot without asking first.",
        False,
        "--yes",
        {"is_flag": True},
        carries_over=False,
    ),
)


def real_arm(name: str, open: Callable[..., Connector], summary: str, *options: Option) -> ConnectorFactory:
    return ConnectorFactory(
        name, "real", open, _robot_tools, summary, options=(*options, *_OPTIONS), tool_prefixes=TOOL_PREFIXES
    )


def _robot_tools() -> list[Callable[..., Any]]:
    from gap_core.tools import marked_in
    from gap_robot_connector.connector import RobotConnector

    return marked_in(RobotConnector)
