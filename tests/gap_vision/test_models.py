import subprocess
from pathlib import Path

import msgpack
import numpy as np
import pytest
from PIL import Image, ImageDraw

from gap_codec import pack, unpack
from gap_geometry.tools import iou

pytestmark = pytest.mark.model

FOLDER = Path(__file__).parents[2] / "nodesets" / "gap-vision"
BALL, CUBE = [420, 260, 500, 340], [120, 120, 220, 225]


def draw_scene():
    image = Image.new("RGB", (640, 480), (205, 190, 165))
    draw = ImageDraw.Draw(image)
    for step in range(36):
        corners = np.add(BALL, np.array([0.7, 0.6, -1.3, -1.4]) * step)
        draw.ellipse(corners.tolist(), (10 + step, 40 + 2 * step, 150 + 3 * step))
    draw.polygon([(120, 140), (170, 120), (220, 140), (170, 162)], (235, 50, 45))
    draw.polygon([(120, 140), (170, 162), (170, 225), (120, 200)], (190, 30, 30))
    draw.polygon([(220, 140), (170, 162), (170, 225), (220, 200)], (140, 20, 20))
    return np.asarray(image)


SCENE = draw_scene()


@pytest.fixture(scope="module")
def call():
    if not (FOLDER / ".venv").exists():
        subprocess.run([FOLDER / "make-env"], check=True)
    command = [FOLDER / ".venv/bin/python", Path(__file__).with_name("in_vision_env.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        replies = msgpack.Unpacker(process.stdout.raw)

        def call(name, *arguments, **environment):
            process.stdin.write(msgpack.packb(pack((name, arguments, environment))))
            process.stdin.flush()
            return unpack(next(replies))

        yield call


@pytest.mark.parametrize(("query", "truth"), [("red cube", CUBE), ("The Blue ball.", BALL)])
def test_the_named_object_comes_first_and_once(call, query, truth):
    detections = call("vision.detect", SCENE, query)["detections"]
    overlaps = [iou(each["box"], truth)["iou"] for each in detections]
    assert overlaps[0] > 0.8
    assert max(overlaps[1:], default=0) < 0.5
    assert detections[0]["label"] == query


def test_a_query_that_is_too_long_is_not_cut_short(call):
    assert "tokens too long" in call("vision.detect", SCENE, "very " * 20 + "red cube")


def test_a_bare_table_holds_nothing(call):
    assert call("vision.detect", np.full_like(SCENE, SCENE[0, 0]), "red cube") == {"detections": []}


@pytest.mark.parametrize(("box", "channel"), [(CUBE, 0), (BALL, 2)])
def test_a_mask_follows_the_object_and_not_its_box(call, box, channel):
    found = call("vision.segment_box", SCENE, box)
    mask, truth = found["masks"][0], (SCENE.argmax(axis=2) == channel) & (SCENE[..., 1] < 150)
    assert (mask.dtype, np.unique(mask).tolist()) == (np.uint8, [0, 255])
    assert (truth & (mask > 0)).sum() / (truth | (mask > 0)).sum() > 0.93
    assert found["scores"] == sorted(found["scores"], reverse=True)


def test_a_folder_with_no_model_is_named(call, tmp_path):
    error = call("vision.detect", SCENE, "cube", GAP_VISION_DETECTOR=str(tmp_path))
    assert error.startswith(f"ToolError: vision.detect: Cannot load '{tmp_path}'")


def test_weights_of_another_model_are_refused(call):
    error = call("vision.segment_box", SCENE, CUBE, GAP_VISION_SEGMENTER="google/owlvit-base-patch32")
    assert error.startswith("ToolError: vision.segment_box: Cannot load")


def test_tensors_survive_the_codec(call):
    assert call("tensors_that_change") == []


@pytest.mark.parametrize("kind", ["sparse", "parameter"])
def test_a_tensor_that_would_change_is_refused(call, kind):
    assert call("pack_odd_tensor", kind).startswith("CodecError: Cannot encode value['weights']: ")


@pytest.mark.parametrize("dtype", ["float32", "torch.float32"])
def test_a_tensor_in_the_agentcanvas_layout_is_read(call, dtype):
    header = msgpack.packb({"dtype": dtype, "shape": [1, 2]})
    payload = b"\1" + len(header).to_bytes(4, "big") + header + np.float32([1, 2]).tobytes()
    assert call("unpack_tensor", msgpack.packb(msgpack.ExtType(1, payload))) == ("torch.float32", [[1, 2]])
