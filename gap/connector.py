"""Opening a simulator or a robot. Use the result as a context manager."""

import os
from typing import Any

from gap_core.api import load_plugins
from gap_core.connector import Connector

__all__ = ["Connector", "real", "sim"]


def sim(scene: str | os.PathLike[str] = "tabletop", **options: Any) -> Connector:
    """Open a simulated scene, by its name or its file, with options such as `seed`."""
    return load_plugins().open_connector("sim", scene, **options)


def real(robot: str, **options: Any) -> Connector:
    """Connect to a real robot."""
    return load_plugins().open_connector("real", robot, **options)
