"""The hooks of this distribution."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from gap_core import hookimpl
from gap_core.commands import Command, Example
from gap_core.connector import Connector, ConnectorFactory
from gap_core.extensions import Extension
from gap_core.hookspecs import hookspec
from gap_core.options import Option
from gap_robot_connector import TOOL_PREFIXES, example
from gap_robot_connector.planners import DEFAULT, Planner, choose_planner
from gap_robot_connector.real.factory import real_arm

if TYPE_CHECKING:
    import click

    from gap_core.api import Plugins

_DEMO = "Pack a bin with a simulated Panda."
_SCENES = {
    "tabletop": "A Panda in MuJoCo, with objects to pack, one to leave alone, and a bin",
    "conveyor": "A Panda in MuJoCo, with one box on a rotary conveyor, and a bin",
    "drawer": "A Panda in MuJoCo, with a drawer to open whose axis is 10 degrees off",
    "shelf": "A Panda in MuJoCo, with a can behind a wall, and a shelf to put it on",
    "ur5e": "The tabletop, with a UR5e and a Robotiq 2F-85. It needs the extra `ur5e`",
    "stack": "A Panda in MuJoCo, with three cubes to stack: green on blue, and red on green",
    "stow": "A Panda in MuJoCo, with a cube to put away in a closed drawer",
    "ur5e-drawer": "The same as drawer, with the UR5e",
    "ur5e-stack": "The same as stack, with the UR5e",
    "ur5e-stow": "The same as stow, with the UR5e",
}
SEED = Option("seed", "The scene's layout and noise.", 0, "--seed", {"type": int, "metavar": "N"})
VIDEO = Option(
    "video",
    "Save a video of the run, as .mp4 or .gif.",
    None,
    "--video",
    {"metavar": "FILE"},
    carries_over=False,
)
_SIM_OPTIONS = (
    SEED,
    VIDEO,
    Option(
        "renderer",
        "What draws the cameras and the video: rays (the default), or gl for textures.",
        "rays",
        "--renderer",
        {"metavar": "rays|gl"},
    ),
)
_ADDRESS = Option("address", "The real robot's address.", None, "--address", {"metavar": "HOST"})


@hookimpl
def gap_connectors() -> list[ConnectorFactory]:
    scenes = [(name, summary, ()) for name, summary in _SCENES.items()]
    from_file = (
        "scene.json",
        "Your own arm or cell: any scene file, with its MJCF model",
        (".json", ".xml", ".urdf"),
    )
    simulators = [
        ConnectorFactory(
            name, "sim", _open_sim, _sim_tools, summary, suffixes, _SIM_OPTIONS, tool_prefixes=TOOL_PREFIXES
        )
        for name, summary, suffixes in (*scenes, from_file)
    ]
    real = "A real Franka, through franky. It needs the extra `franka`"
    return [*simulators, real_arm("franka", _open_franka, real, _ADDRESS)]


@hookspec
@hookimpl
def gap_motion_planners() -> Iterable[Planner]:
    """Give planners that `--planner NAME` can choose for the arm's detours.

    Called once, as the plugin loads. Choosing a name that two plugins give is an error that names both.
    """
    return [DEFAULT]


@hookimpl
def gap_extensions() -> list[Extension]:
    summary = f"What plans the arm's way round obstacles: {DEFAULT.name}, or one that a plugin gives."
    return [
        Extension(
            "planner", choose_planner, (Option("planner", summary, None, "--planner", {"metavar": "NAME"}),)
        )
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
                "shelf",
                "Take a can from behind a wall to a lower shelf, with no via-point.",
                ("--sim", "shelf"),
            ),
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


def _open_franka(target: str, **options: Any) -> Connector:
    from gap_robot_connector.franka.connector import FrankaConnector

    return FrankaConnector(**options)


def _demo(plugins: Plugins) -> click.Command:
    from gap_core.cli.run import run_command

    return run_command(plugins, "demo", example("pack-bin"), {"sim": "tabletop"}, help=_DEMO)
