import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gap_core.errors import BadInput, PipelineError, ToolError
from tests.gap_nodeset.helpers import PACK, Caller, serving

ROOT = Path(__file__).parents[2]
VERSION = (3, 11) if sys.version_info[:2] == (3, 10) else (3, 10)


def uv(*arguments):
    subprocess.run(["uv", "--quiet", "--no-config", *arguments], check=True)


@pytest.fixture(scope="module")
def other_python():
    if not shutil.which("uv"):
        pytest.skip("It makes a second environment with uv, which `make test` installs.")
    wanted = "{}.{}".format(*VERSION)
    found = subprocess.run(["uv", "python", "find", "--no-project", wanted], capture_output=True, text=True)
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    pythons = [*pyenv.glob(f"versions/{wanted}.*/bin/python"), *found.stdout.splitlines()]
    return pythons[0] if pythons else pytest.skip(f"It needs Python {wanted}.")


@pytest.fixture(scope="module")
def environment(other_python, tmp_path_factory):
    """Only what the manual says to install, and numpy 1.26."""
    folder = tmp_path_factory.mktemp("envs") / "old numpy"
    uv("venv", "--no-project", "--python", other_python, folder)
    documented = re.search(r"`pip install (\. .*)`", (ROOT / "docs/nodesets.md").read_text())[1].split()
    sources = [word for path in documented for word in ("-e", ROOT / path)]
    uv("pip", "install", "--no-sources", "--python", folder, "numpy==1.26.*", *sources)
    return folder


def test_another_python_with_numpy_1_26_serves_a_run(environment, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(np.__file__).parents[1]))  # Ours must not leak in.
    values = [
        np.asfortranarray(np.arange(640 * 480, dtype=">f4").reshape(480, 640)),
        np.float16(0.1),
        np.True_,
    ]
    with Caller({"source": PACK, "python": environment}) as served:
        versions, back = served("p.versions"), served("p.echo", value=values)
        with pytest.raises(PipelineError, match=r"In the server, .*old numpy.* needs PIL"):
            served("p.echo", value=Image.new("RGB", (2, 2)))
        assert served("p.add", a=1) == {"total": 2}
    assert versions["python"] == VERSION and versions["numpy"].startswith("1.26.")
    for sent, received in zip(values, back, strict=True):
        assert (type(sent), sent.dtype) == (type(received), received.dtype) and np.array_equal(sent, received)
    assert back[0].flags.f_contiguous


def test_it_serves_an_address_too(environment):
    with (
        serving("key", 0, environment / "bin/gap") as (_, address),
        Caller(f"{address},key_file=key") as served,
    ):
        assert served("p.versions")["python"] == VERSION


def test_a_conda_environment_is_found_by_its_name(environment, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(".conda").mkdir()
    Path(".conda/environments.txt").write_text(f"/removed/old numpy\n{environment}\n")
    with Caller(f"{PACK},python=conda:old numpy") as served:
        assert served("p.versions")["python"] == VERSION


def test_a_nodeset_that_is_installed_only_here_is_not_run_here(environment):
    with (
        Caller(f"geometry,python={environment}") as served,
        pytest.raises(ToolError, match="No nodeset 'geometry' is installed"),
    ):
        served("geometry.iou", box_a=[0, 0, 2, 2], box_b=[0, 0, 2, 1])


def test_an_environment_without_gap_is_told_what_to_install(other_python):
    uv("venv", "--no-project", "--python", other_python, "bare")
    Path("a.py").write_text("from somewhere import *")
    with pytest.raises(
        BadInput, match=r"bare/bin/python cannot be a server .* plugins/gap-supervisor plugins/gap-n"
    ):
        Caller("a.py,python=bare")
