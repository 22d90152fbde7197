import importlib.metadata

import pytest

from tests.gap_eval import dice

NEEDED = {"eval", "trace", "cassette", "subgraph", "checkpoints", "guard", "nodeset", "dice"}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    dice.install(folder)
    return folder


@pytest.fixture(autouse=True)
def _dice_installed(_own_folder_and_settings, site, monkeypatch, tmp_path_factory):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    others = {entry.name for entry in importlib.metadata.entry_points(group="gap")} - NEEDED
    monkeypatch.setenv("GAP_DISABLE_PLUGINS", ",".join(sorted(others)))
    dice.game()
