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

# A shell makes its background jobs ignore SIGINT, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test with one of these markers runs only when `-m` names it. .ci/run has a step for them.
DOWNLOADS = {
    "model": "torch and a pretrained model",
}


def pytest_runtest_setup(item):
    selected = re.findall(r"\w+", item.config.option.markexpr)
    for name, what in DOWNLOADS.items():
        if item.get_closest_marker(name) and name not in selected:
            pytest.skip(f"It downloads {what}. Run it with `make test MARKERS={name}`.")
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
