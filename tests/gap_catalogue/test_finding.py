"""What `catalogue.find` gives, against where the things really are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
import gap_libero
from gap.errors import BadInput
from gap.types import pose_to_matrix
from gap_catalogue.catalogue import Catalogue
from tests.gap_catalogue.bench import frames_of
from tests.graphs import call, ref, workflow, write

across, yaws = st.floats(-0.08, 0.08), st.floats(-3, 3)


def position(found):
    return pose_to_matrix(found["pose"])[:3, 3]


def near(*values):
    return pytest.approx(values, abs=0.003)


@settings(max_examples=6)
@given(across, across, yaws)
def test_the_whole_shape_is_where_the_item_is(taught, x, y, yaw):
    (box,) = taught.find("red", frames_of(red=(x, y, 0, yaw), blue=(0.15, 0.15, 0, 0)))
    assert position(box) == near(x, y, 0)
    turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    for points in box["shape"], box["cloud"]:
        outside = (np.abs((points - (x, y, 0.02)) @ turn) - (0.03, 0.02, 0.02)).max(axis=1)
        assert np.percentile(np.abs(outside), 95) < 0.003
    assert (((box["shape"] - (x, y, 0.02)) * box["normals"]).sum(axis=1) > 0).all()


def test_like_things_that_touch_stack_and_hide_each_other_each_give_an_instance(taught):
    frames = frames_of(
        red=(0, 0, 0, 0), blue=(0, 0.04, 0, 0), twin=(0, 0.04, 0.04, 0.5), can=(0.065, -0.01, 0, 0)
    )
    low, high = sorted(map(position, taught.find("red", frames)), key=lambda each: each[2])
    assert (low, high) == (near(0, 0, 0), near(0, 0.04, 0.04))


@pytest.mark.parametrize("yaw", [-0.4, 0, 0.2, 1.3])
def test_an_absent_item_is_not_seen_in_another_colour_a_larger_thing_or_a_taught_look_alike(taught, yaw):
    frames = frames_of(blue=(0, 0.12, 0, 0), crate=(-0.05, -0.1, 0, yaw), capped=(0.1, 0.03, 0, 1))
    assert taught.find("red", frames) == []
    assert [position(each) for each in taught.find("capped", frames)] == [near(0.1, 0.03, 0)]


def test_a_round_item_is_whole_from_one_view_and_is_found_tilted(taught):
    assert taught["can"].size == near(0.06, 0.06, 0.077)
    (can,) = taught.find("can", frames_of(can=(0, 0, 0.01, 0), tilt=0.2))
    assert position(can) == near(0, 0, 0.01)
    assert pose_to_matrix(can["pose"])[:3, 2] == pytest.approx((0, -np.sin(0.2), np.cos(0.2)), abs=0.04)


@pytest.mark.parametrize(("tilt", "yaw"), [(0.7, 0), (0.8, 2), (1, 0), (np.pi / 2, 1)])
def test_an_item_that_leans_or_lies_is_found_on_request(taught, tilt, yaw):
    frames = frames_of(can=(0, -0.06, 0.03, yaw), capped=(0, 0.08, 0.03, yaw), tilt=tilt)
    up = np.sin(tilt) * np.array([np.sin(yaw), -np.cos(yaw), 0]) + (0, 0, np.cos(tilt))
    for item, centre in ("can", (0, -0.06, 0.03) + 0.04 * up), ("capped", (0, 0.08, 0.03) + 0.02 * up):
        (found,) = taught.find(item, frames, tipped=True)
        pose = pose_to_matrix(found["pose"])
        middle = pose @ (0, 0, taught[item].points[:, 2].max() / 2, 1)
        assert middle[:3] == pytest.approx(centre, abs=0.004)
        # The can is alike at both ends.
        assert (abs(pose[:3, 2] @ up) if item == "can" else pose[:3, 2] @ up) > 0.995
    assert taught.find("red", frames, tipped=True) == []


def test_asking_for_tipped_items_changes_nothing_where_all_stand(taught):
    frames = frames_of(red=(0, 0.1, 0, 1), crate=(-0.05, -0.1, 0, 0.2), capped=(0.1, 0.03, 0, 1))
    assert [each["pose"] for each in taught.find("red", frames, tipped=True)] == [
        taught.find("red", frames)[0]["pose"]
    ]
    assert taught.find("can", frames, tipped=True) == []


@settings(max_examples=5)
@given(st.floats(0, 0.1), st.floats(0, 1.6), st.floats(-0.6, 0.6))
def test_moving_parts_are_found_where_they_are_now(taught, drawer, door, yaw):
    (safe,) = taught.find("safe", frames_of(safe=(-0.05, 0, 0, yaw), drawer=drawer, door=door))
    parts, out = safe["parts"], np.array([np.cos(yaw), np.sin(yaw), 0])
    assert parts["handle"]["joint"]["opening"] == pytest.approx(drawer, abs=0.004)
    assert parts["door"]["joint"]["opening"] == pytest.approx(door, abs=0.06)
    assert position(parts["handle"]) == pytest.approx((-0.05, 0, 0.12) + (0.095 + drawer) * out, abs=0.005)
    assert pose_to_matrix(parts["handle"]["pose"])[:3, 2] == pytest.approx(out, abs=0.03)
    assert position(parts["top"]) == near(-0.05, 0, 0.16) and "joint" not in parts["top"]


def test_frames_of_any_size_or_with_holes_are_taken_and_others_refused(taught):
    first, second = frames_of(red=(0, 0, 0, 0))
    second["depth"][::3, ::3], second["depth"][5], second["depth"][7] = np.nan, np.inf, -1
    cropped = {**first, "rgb": first["rgb"][:200, :250], "depth": first["depth"][:200, :250]}
    assert len(taught.find("red", {"cameras": [cropped, second]})) == 1
    assert taught.find("red", {**first, "depth": 0 * first["depth"]}) == []
    for frames in [], None, [{"rgb": first["rgb"]}], [{**first, "depth": cropped["depth"]}], [first] * 65:
        with pytest.raises(BadInput, match="frame"):
            taught.find("red", frames)


def test_the_tool_reads_the_catalogue_of_the_workflow_that_was_run_unless_given_another(taught):
    find = call("catalogue.find", item=ref("in.item"), frames=ref("in.frames"))
    write("job/inner", workflow({"find": find}, outputs={"found": ref("find.instances")}))
    inner = {"type": "workflow", "use": "./inner", "inputs": find["inputs"]}
    job, frames = write("job", workflow({"inner": inner})), frames_of(red=(0, 0, 0, 0))

    def run(item="red", **options):
        return gap.execute(job, inputs={"item": item, "frames": frames}, trace=False, **options)

    assert "There is no catalogue in" in str(run().error)
    assert run(catalogue=taught.folder).success
    shutil.copytree(taught.folder, job / "catalogue")
    assert position(run().outputs["inner"]["found"][0]) == near(0, 0, 0)
    assert "has no item 'rad'. Did you mean 'red'?" in str(run("rad").error)


@pytest.mark.libero
def test_the_libero_catalogue_tells_like_things_apart_and_sees_an_open_drawer():
    catalogue = Catalogue(Path(gap_libero.__file__).with_name("examples") / "libero" / "catalogue")
    with gap.connector.sim("libero_spatial/4", seed=5) as sim:
        frames, world = sim.get_observation(), sim.world()
    bowls = sorted(position(each)[:2].tolist() for each in catalogue.find("black bowl", frames))
    assert bowls == [
        near(*xy) for xy in sorted(world.body(f"akita_black_bowl_{n}_main").xy.tolist() for n in (1, 2))
    ]
    assert len(catalogue.find("ramekin", frames)) == 1 and catalogue.find("basket", frames) == []
    (cabinet,) = catalogue.find("cabinet", frames)
    opening = -min(world.body("wooden_cabinet_1_base").joints.values())
    assert [cabinet["parts"][f"{level} handle"]["joint"]["opening"] for level in ("top", "bottom")] == near(
        opening, 0
    )
