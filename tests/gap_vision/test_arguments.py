"""What gap-vision does before it needs torch, so these run in the main environment."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gap_core.errors import ToolError

FOLDER = Path(__file__).parents[2] / "nodesets" / "gap-vision"
IMAGE = np.zeros((4, 6, 3), np.uint8)


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    (pack,) = importlib.import_module("gap_vision.plugin").gap_tools()
    return {each.name: each for each in pack.load()}


def test_the_tools_are_external_perception(tools):
    assert {name: (each.external, each.tags) for name, each in tools.items()} == {
        "vision.detect": (True, ("perception",)),
        "vision.segment_box": (True, ("perception",)),
    }


def test_listing_the_tools_does_not_import_torch():
    code = "import sys; sys.modules['torch'] = None; import gap_vision.plugin as p; p.gap_tools()[0].load()"
    subprocess.run([sys.executable, "-c", code], cwd=FOLDER, check=True)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("detect", (IMAGE / 255, "cube"), "it is float64"),
        ("detect", (IMAGE[..., 0], "cube"), r"shape \(4, 6\)"),
        ("detect", (IMAGE[:0], "cube"), r"shape \(0, 6, 3\)"),
        ("detect", ([[[0, 0, 300]]], "cube"), "from 0 to 300"),
        ("detect", ([[0], [0, 0]], "cube"), "differ in length"),
        ("detect", (IMAGE, " "), "query must name an object"),
        ("detect", (IMAGE, "cube", 30), "min_score"),
        ("segment_box", (IMAGE, {"x": 1}), "x1, y1, x2 and y2"),
        ("segment_box", (IMAGE, [0, 0, 10**400, 1]), "x1, y1, x2 and y2"),
        ("segment_box", (IMAGE, None), "x1, y1, x2 and y2"),
        ("segment_box", (IMAGE, [0, 0, np.nan, 1]), "x1, y1, x2 and y2"),
        ("segment_box", (IMAGE, [7, 0, 9, 2]), "no pixel of the 6 x 4 image"),
        ("segment_box", (IMAGE, [0.2, 0.2, 0.6, 0.6]), "in pixels"),
    ],
)
def test_a_bad_argument_is_named_before_a_model_loads(tools, name, given, message):
    with pytest.raises(ToolError, match=rf"^vision\.{name}: .*{message}"):
        tools[f"vision.{name}"].function(*given)
