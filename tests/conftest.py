import gc
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "gap", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gap")

# The `gap` and `python` of a subprocess are those of this environment, and start from cached bytecode.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The threads of numpy's BLAS cost each process a tenth of a second to start, and the tests fill the cores already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# An evaluation links to every entry of each folder above its workflow, and /tmp may hold tens of thousands.
if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")

# A shell makes its background jobs ignore SIGINT, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test with one of these markers runs only when `-m` names it. .ci/run has a step for them.
ON_REQUEST = {
    "browser": "needs Chromium and Firefox",
    "franka": "needs root, and moves a simulated Franka in real time",
    "libero": "downloads LIBERO's scenes, with `uv sync --group libero`",
    "model": "downloads torch and a pretrained model",
    "readers": "downloads Rerun, lerobot and torch, with tests/gap_export/make-envs",
    "ros": "downloads ROS 2, and builds two of its packages",
    "wheels": "downloads every plugin's dependencies into clean environments",
}

# These take longest. They start first, so that no worker is left to finish one alone.
SLOWEST = ("test_docs.py", "test_installing.py", "test_franka.py", "test_episodes.py", "test_resuming.py")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "firefox"} & set(item.fixturenames):
            item.add_marker("browser")
    items.sort(key=lambda item: SLOWEST.index(item.path.name) if item.path.name in SLOWEST else len(SLOWEST))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk every library that any test has imported.


def pytest_runtest_setup(item):
    selected = re.findall(r"\w+", item.config.option.markexpr)
    for name, what in ON_REQUEST.items():
        if item.get_closest_marker(name) and name not in selected:
            pytest.skip(f"It {what}. Run it with `make test MARKERS={name}`.")
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("It needs root, to make a network namespace or mount a small disk.")


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    """No test writes into the checkout, or depends on the `GAP_*` variables of the shell."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GAP_") and not name.startswith("GAP_TEST_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def mount_disk(tmp_path):
    """A function that mounts a disk of a given size, for this test."""
    disk, flags = tmp_path / "disk", []

    def mount(mebibytes, *, may_stay_busy=False):
        disk.mkdir()
        flags.extend(["--lazy"] * may_stay_busy)
        command = ["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", disk]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("A small disk cannot be mounted here.")
        return disk

    yield mount
    if os.path.ismount(disk):
        subprocess.run(["umount", *flags, disk], check=True)
