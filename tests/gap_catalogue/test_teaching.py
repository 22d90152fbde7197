"""`gap teach`, `gap catalogue`, and the files that they keep."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gap
from gap.errors import BadInput
from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import frames_in_trace, load_frames, look_round, save_frames
from gap_catalogue.pictures import draw_item
from gap_catalogue.teaching import Block, Outline, Slides, add_views, erase, teach_item, teach_part
from gap_core.cli import cli
from tests.gap_catalogue.bench import click_on, frames_of
from tests.graphs import call, workflow

SAMPLES = Path(__file__).with_name("samples")


def said(command, status=0):
    result = CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def pixel(frames, point):
    mark = click_on(frames, point)
    return f"0:{mark.x},{mark.y}"


def test_an_item_and_its_parts_are_taught_listed_found_and_removed():
    save_frames("views.npz", frames := frames_of(4, safe=(0, 0, 0, 0)))
    top = pixel(frames, (0, 0, 0.16))
    assert "See check.png" in said(f"teach item 'caja/fuerte $ñ$' --click {top}")
    said("teach part 'caja/fuerte $ñ$' drawer --block 0.071:1,-1:1,0.09:0.15 --slides 1,0,0 --travel 0.1")
    (listed,) = json.loads(said("catalogue list --json"))
    assert listed["parts"] == ["drawer"] and listed["size_m"] == pytest.approx(
        (0.174, 0.18, 0.157), abs=0.006
    )
    assert "Found 1" in said("catalogue find 'caja/fuerte $ñ$' --picture found.png")
    assert Path("found.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("catalogue").iterdir())) == 2
    said("catalogue remove 'caja/fuerte $ñ$'")
    assert [file.name for file in Path("catalogue").iterdir()] == ["catalogue.json"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("teach item red --click 0:10,200", "on nothing that stands above the table"),
        ("teach item red --click 0:999,10", "within the 320 x 240 pixels"),
        ("teach item red --click 7:10,10", "Mark one of the views 0 to 1"),
        ("teach item red --outline 0:1,2,3", "not of the form VIEW:X,Y,X,Y"),
        ("teach item red --click 0:1,1 --views none.npz", "Cannot read none.npz: No such file"),
        ("teach part red top --block 1:2,1:2,1:2", "take nothing of the fixed body"),
        ("teach part red top --block -1:1,-1:1,0.03:1 --slides 1,0,0", "takes --travel"),
        ("teach part red top --block -1:1,-1:1,0.03:1 --direction 0,0,0", "cannot be zero"),
        ("teach part safe knob --block -1:1,-1:1,0:1 --on top", "one of the moving parts"),
        ("teach part safe drawer --block -1:1,-1:1,0.09:1", "carries ['handle']"),
        ("teach part safe door --block 0:1,-1:1,0:1 --slides 1,0,0 --travel 1 --now 0.1", "stored shut"),
        ("teach erase red --block -1:1,-1:1,-1:1", "would erase all"),
        ("teach views", "Give --trace"),
        ("teach views --sim stack --renderer pencil", "Give 'rays' or 'gl'"),
        ("teach views --sim stack --address robot", "has no option 'address'"),
        ("catalogue show blue", "has no item 'blue'"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(taught, command, message):
    shutil.copytree(taught.folder, "catalogue")
    save_frames("views.npz", frames_of(red=(0, 0, 0, 0)))
    assert message in said(command, status=2)
    assert Path("catalogue/catalogue.json").read_bytes() == (taught.folder / "catalogue.json").read_bytes()


def test_a_wrong_joint_is_drawn_and_can_be_corrected_without_losing_other_parts(taught):
    def drawn_opening(item):
        (line,) = (each for each in draw_item("safe", item).axes[3].lines if "drawer" in each.get_label())
        return line.get_xydata()[-1] - line.get_xydata()[0]

    marks = [Block(x=(0.069, 0.08), z=(0.09, 0.15))]
    wrong = teach_part(taught["safe"], "drawer", marks, moves=Slides((0, -1, 0), 0.05))
    assert drawn_opening(wrong) == pytest.approx((0, -0.05))
    catalogue = Catalogue("catalogue", create=True)
    catalogue.save("safe", teach_part(wrong, "drawer", marks, moves=Slides((1, 0, 0), 0.1)))
    safe = Catalogue("catalogue")["safe"]
    assert drawn_opening(safe) == pytest.approx((0.1, 0))
    assert safe.parts.keys() == taught["safe"].parts.keys()
    assert set(safe.parts["handle"].members) < set(safe.parts["drawer"].members)
    (found,) = catalogue.find("safe", frames_of(safe=(0, 0, 0, 0), drawer=0.05))
    assert found["parts"]["drawer"]["joint"]["opening"] == pytest.approx(0.05, abs=0.005)


def test_an_outline_or_an_erasure_parts_things_that_touch():
    frames = frames_of(4, red=(0, 0, 0, 0), blue=(0, 0.04, 0, 0))
    both = teach_item(frames, [click_on(frames, (0, 0, 0.04))])
    assert both.size[1] == pytest.approx(0.08, abs=0.005)
    corners = [
        (0.035, -0.025, 0),
        (0.035, 0.018, 0),
        (0.03, 0.018, 0.04),
        (-0.035, 0.018, 0.04),
        (-0.035, -0.03, 0.04),
    ]
    outline = Outline(0, [(mark.x, mark.y) for mark in (click_on(frames, each) for each in corners)])
    for item in teach_item(frames, [outline]), erase(both, [Block(y=(0, 1))]):
        assert np.mean(item.colours[:, 0] > item.colours[:, 2]) > 0.95
        assert np.abs(item.points[:, 1]).max() < 0.028


def test_views_from_another_place_add_the_sides_that_were_not_seen():
    first, turned = frames_of(safe=(0, 0, 0, 0)), frames_of(safe=(0.03, 0, 0, -1.2))
    half = teach_item(first, [click_on(first, (0, 0, 0.16))])
    more = add_views(half, turned, [click_on(turned, (0.03, 0, 0.16))])
    left = [(item.normals[:, 1] > 0.9).sum() for item in (half, more)]
    assert left[1] > left[0] + 500 and more.size == pytest.approx(half.size, abs=0.006)


def test_a_point_that_the_arm_cannot_look_round_is_an_error_that_says_why():
    with (
        gap.connector.sim("stack") as sim,
        pytest.raises(BadInput, match=r"no view .* outside the workspace"),
    ):
        look_round(sim, (2, 0, 0))


def test_a_trace_gives_the_frames_that_the_run_saw():
    with gap.connector.sim("stack") as sim:
        result = gap.execute(workflow({"look": call("robot.get_observation")}), sim, trace_dir="trace")
    assert "2 views" in said("teach views --trace trace --visit look@0")
    for frames in load_frames("views.npz"), frames_in_trace("trace"):
        for kept, seen in zip(frames, result.outputs["look"]["cameras"], strict=True):
            np.testing.assert_equal(kept["rgb"], seen["rgb"])
            np.testing.assert_allclose(kept["depth"], seen["depth"])
            np.testing.assert_allclose(kept["intrinsics"], seen["intrinsics"])


def test_version_1_opens_and_a_newer_or_damaged_catalogue_is_refused():
    frames = load_frames(SAMPLES / "views-1.npz")
    (box,) = Catalogue(shutil.copytree(SAMPLES / "version-1", "old")).find("box", frames)
    assert box["parts"]["lid"]["joint"]["motion"] == "slides"
    next(Path("old").glob("*.npz")).write_bytes(b"PK\x03\x04")
    with pytest.raises(BadInput, match="It is damaged"):
        Catalogue("old").find("box", frames)
    outside = Path("old/catalogue.json").read_text().replace('"box-', '"../box-')
    for text, message in ('{"version": 2}', "has version 2"), ("[", "line 1"), (outside, "own folder"):
        Path("old/catalogue.json").write_text(text)
        with pytest.raises(BadInput, match=message):
            Catalogue("old")
