import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gap_motion
from tests.gap_robot_connector.helpers import down
from tests.graphs import call, workflow

SCRIPT = """
import gap_motion
from gap_motion.kernels.cells import bound_cells
print(len(gap_motion.Cloud([[0, 0, 0], [1, 1, 1]]).points), "cached" if bound_cells.stats.cache_hits else "compiled")
"""


@pytest.fixture
def start(tmp_path):
    """Starts a process on a copy of the package beside which nothing can be cached, even by root."""
    shutil.copytree(
        Path(gap_motion.__file__).parent, tmp_path / "gap_motion", ignore=lambda *_: ["__pycache__"]
    )
    (tmp_path / "gap_motion/kernels/__pycache__").touch()
    environment = {
        **os.environ,
        "NUMBA_CACHE_DIR": "",
        "HOME": str(tmp_path / "home"),
        "XDG_CACHE_HOME": str(tmp_path / "home"),
    }
    return lambda **streams: subprocess.Popen(
        [sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        **streams,
    )


def test_processes_of_a_read_only_install_fill_the_users_cache_at_once_and_quietly(start):
    for process in [start(stderr=subprocess.PIPE) for _ in range(2)]:
        assert process.communicate() in [("2 compiled\n", ""), ("2 cached\n", "")]
    assert start().communicate()[0] == "2 cached\n"


def test_with_nowhere_to_cache_it_compiles_and_tells_the_terminal(start, tmp_path):
    (tmp_path / "home").touch()
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        assert start(stderr=stderr).communicate()[0] == "2 compiled\n"
        assert shown.read(1000).count(b"Compiling gap-motion") == 1


def test_commands_that_open_no_arm_do_not_import_numba(tmp_path):
    graphs = {
        "look": {"see": call("robot.get_observation"), "open": call("robot.open_gripper")},
        "solve": {"solve": call("robot.solve_ik", pose=down(0.5, 0, 0.3))},
    }
    for name, nodes in graphs.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(workflow(nodes)))

    def status(command):
        return subprocess.run([sys.executable, "-m", "gap", *command.split()], cwd=tmp_path).returncode

    assert status("run look.json --sim tabletop --record look.mcap") == 0
    (tmp_path / "numba.py").write_text("import os; os._exit(99)")
    assert status("run solve.json --sim tabletop") == 99
    for command in (
        "tools list",
        "validate solve.json",
        "run look.json --replay look.mcap",
    ):
        assert status(command) == 0, command
