"""The robot.* and sim.* tools of gap, on MuJoCo or a real arm."""

from pathlib import Path

TOOL_PREFIXES = ("motion",)
"""Of an arm's tools, besides `robot` and `sim`."""


def example(name: str) -> Path:
    """The folder of a workflow that ships with this distribution, such as `pack-bin`."""
    return Path(__file__).with_name("examples") / name
