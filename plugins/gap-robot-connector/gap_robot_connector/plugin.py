"""The hooks of this distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gap_core import hookimpl
from gap_core.commands import Command, Example
from gap_core.connector import Connector, ConnectorFactory
from gap_core.options import Option
from gap_robot_connector import example

if TYPE_CHECKING:
    import click

    from gap_core.plugins import Plugins

_DEMO = "Pack a bin with a simulated Panda."
_SCENES = {
    "tabletop": "A Panda in MuJoCo, with objects to pack, one to leave alone, and a bin",
    "conveyor": "A Panda in MuJoCo, with one box on a rotary conveyor, and a bin",
}
_SIM_OPTIONS = (
    Option("seed", "The scene's layout and noise.", 0, "--seed", {"type": int, "metavar": "N"}),
    Option("video", "Save a film of the run, as .mp4 or .gif.", None, "--video", {"metavar": "FILE"}),
)


@hookimpl
def gap_connectors() -> list[ConnectorFactory]:
    return [
        ConnectorFactory(name, "sim", _open_sim, _sim_tools, summary, options=_SIM_OPTIONS)
        for name, summary in _SCENES.items()
    ]


@hookimpl
def gap_commands() -> list[Command]:
    return [Command("demo", _DEMO, _demo)]


@hookimpl
def gap_examples() -> list[Example]:
    tabletop = ("--sim", "tabletop")
    return [
        Example(name, summary, example(name), arguments)
        for name, summary, arguments in (
            ("pack-bin", "The demo: perceive, grasp and place until the table is clear.", tabletop),
            ("score-grasps", "Send scores grasp candidates side by side.", tabletop),
            ("track-and-reach", "A streaming tracker follows a moving box.", ("--sim", "conveyor")),
            (
                "pick-named",
                "Lift the object that a phrase names. It needs gap-vision.",
                (*tabletop, "--inputs", "query=blue ball"),
            ),
        )
    ]


def _open_sim(target: str, **options: Any) -> Connector:
    from gap_robot_connector.sim.connector import SimConnector

    return SimConnector(target, **options)


def _sim_tools() -> list[Callable[..., Any]]:
    from gap_core.tools import marked_in
    from gap_robot_connector.sim.connector import SimConnector

    return marked_in(SimConnector)


def _demo(plugins: Plugins) -> click.Command:
    from gap_core.cli.run import run_command

    return run_command(plugins, "demo", example("pack-bin"), {"sim": "tabletop"}, help=_DEMO)
