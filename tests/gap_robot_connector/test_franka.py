"""Nothing here reaches a robot: franky connects only in on_franky_sim.py, inside a namespace made for it."""

import importlib.util
import itertools
import json
import queue
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

import gap
from gap.errors import BadInput
from gap_robot_connector.arm import Refused
from gap_robot_connector.control.driver import Driver
from gap_robot_connector.franka.cameras import zenoh_cameras
from gap_robot_connector.franka.cell import Cell
from gap_robot_connector.real.frames import frame_of
from gap_robot_connector.settings import read_settings
from tests.gap_robot_connector.ros_camera import CAMERA, K, image, info, publishing
from tests.graphs import WAIT_S

HERE = Path(__file__).parent
SAMPLE = read_settings(HERE / "samples/franka_cell.json", Cell)


@pytest.mark.franka
@pytest.mark.root
def test_the_real_client_against_franky_sim():
    if not (importlib.util.find_spec("franky_sim") and shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("It needs franky-sim, and Linux's unshare and ip.")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("No network namespace can be made here.")
    inside = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    tests = [
        sys.executable,
        "-m",
        "pytest",
        HERE / "on_franky_sim.py",
        "-qx",
        "--timeout=120",
        "-pno:cacheprovider",
    ]
    done = subprocess.run([*inside, *tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_cell_file_sets_the_forces():
    cell = read_settings(HERE / "samples/franka_cell_forces.json", Cell)
    assert (cell.grip_force_n, cell.max_force_n, cell.reflex_force_n) == (40, 35, 50)


@pytest.fixture
def no_franky(monkeypatch):
    """So that a check which wrongly passes still connects to nothing."""
    monkeypatch.setitem(sys.modules, "gap_robot_connector.franka.arm", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"address": None}, "There is no default"),
        ({"address": ""}, "Give a host"),
        ({"address": "127.0.0.1:1337"}, "with no port"),
        ({"yes": "no"}, "True or False"),
        ({"cell": "missing.json"}, "Cannot read missing.json"),
        ({}, "extra `franka`"),
    ],
)
def test_bad_options_are_refused_before_connecting(no_franky, options, message):
    with pytest.raises(BadInput, match=message):
        gap.connector.real("franka", **{"address": "127.0.0.1", **options})


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"home": [0, -45, 0, -135, 0, 90, 45]}, "panda_joint2 at -45. Give radians"),
        ({"home": [0] * 6}, "Give 7 items"),
        ({"grip_force_n": 100}, "from 30 to 70"),
        ({"cameras": [{**CAMERA, "rectified": "false"}]}, "true or false"),
        ({"tip_speed_m_s": 100}, "from 0.005 to 0.3"),
        ({"joint_speed_rad_s": float("nan")}, "finite"),
        ({"workspace": [[0, 1], [0, 1], [0, float("inf")]]}, "finite"),
        ({"cameras": [CAMERA]}, "need a Zenoh router"),
        ({"cameras": [{key: value for key, value in CAMERA.items() if key != "pose"}]}, "'pose' is missing"),
        (
            {"cameras": [{**CAMERA, "pose": {**CAMERA["pose"], "rotation": dict.fromkeys("wxyz", 0)}}]},
            "Normalise",
        ),
    ],
)
def test_a_wrong_cell_file_is_refused_before_connecting(no_franky, tmp_path, cell, message):
    (tmp_path / "cell.json").write_text(json.dumps({"version": 1, **cell}))
    with pytest.raises(BadInput, match=message):
        gap.connector.real("franka", address="127.0.0.1", cell="cell.json")


def test_a_cell_file_sets_the_limits_and_by_default_they_are_low():
    assert attrs.astuple(SAMPLE.limits)[1:6] == (((0.3, 0.7), (-0.4, 0.4), (0.02, 0.6)), 1, 0.3, 0.2, 0.05)
    assert (Cell().limits.tip_speed_m_s, Cell().limits.joint_speed_rad_s, Cell().home) == (0.1, 0.3, None)


@pytest.mark.parametrize("end", [Driver.stop, Driver.end_unattended])
def test_the_watch_on_a_nonblocking_motion_ends_with_its_run_and_cannot_fail_the_next(end):
    watchers, next_run_began = queue.SimpleQueue(), threading.Event()

    def lag():
        watchers.put(threading.current_thread())
        next_run_began.wait(WAIT_S)
        raise Refused("The arm is blocked.")

    driver = Driver(SimpleNamespace(following=lambda: True, lag=lag, hold=lambda: None), simulated=False)
    driver.leave_unattended()
    watcher = watchers.get(timeout=WAIT_S)
    end(driver)
    driver.resume()
    next_run_began.set()
    watcher.join(WAIT_S)
    with driver.motion("robot.go_home", None) as motion:
        motion.check()


@contextmanager
def watching(timeout_s=WAIT_S, rectified=None, **changes):
    """Gives a function that observes, and the topics."""
    camera = attrs.evolve(SAMPLE.cameras[0], rectified=rectified)
    with publishing(**changes) as (endpoint, topics):
        cell = attrs.evolve(SAMPLE, zenoh=(endpoint,), camera_timeout_s=timeout_s)
        with closing(zenoh_cameras(cell)) as cameras:
            yield lambda: frame_of(camera, cameras.wait(), CAMERA["pose"]), topics


def test_a_frame_is_rgb_and_metres_and_waits_for_its_calibration():
    with watching(info=info(k=np.zeros((3, 3)))) as (observe, topics), ThreadPoolExecutor() as threads:
        waiting = threads.submit(observe)
        assert not wait([waiting], 0.2).done
        topics["info"] = info()
        frame = waiting.result()
    assert frame["rgb"][0, 0].tolist() == [30, 20, 10]
    assert (frame["depth"].dtype, frame["depth"][0, 0]) == (np.float32, 0.75)
    assert frame["intrinsics"].tolist() == K.tolist()


def test_a_rectified_camera_has_the_projections_intrinsics_and_no_depth_is_zero():
    depth = image(np.tile(np.float32([np.nan, np.inf, -np.inf, 2]), (6, 2)), "32FC1")
    with watching(rectified=True, info=info(distortion=0.1, p=K * [[0.9], [0.9], [1]]), depth=depth) as (
        observe,
        _,
    ):
        frame = observe()
    assert frame["intrinsics"][:2] == pytest.approx(0.9 * K[:2])
    assert frame["depth"][0, :4].tolist() == [0, 0, 0, 2]


def test_a_raw_camera_has_its_colour_and_depth_undistorted_alike():
    k, columns = np.array([[4.0, 0, 3.5], [0, 4, 2.5], [0, 0, 1]]), np.tile(np.arange(1, 9), (6, 1))
    with watching(
        info=info(k=k, distortion=[-0.3, 0, 0, 0, 0]),
        color=image(np.uint8(np.dstack([columns] * 3)), "rgb8"),
        depth=image(np.float32(columns), "32FC1"),
    ) as (observe, _):
        frame = observe()
    # The lens pulls the ray of the first column, 3.5 pixels from the centre, in by 0.82 of a pixel.
    assert frame["depth"][2].tolist() == [2, 2, 3, 4, 5, 6, 7, 7]
    assert (frame["rgb"][..., 0] == frame["depth"]).all()
    assert frame["intrinsics"].tolist() == k.tolist()


def test_a_topic_named_as_rectified_is_undistorted_only_if_the_cell_file_says_that_it_is_raw():
    with publishing(info=info(distortion=0.1)) as (endpoint, _):
        cell = attrs.evolve(SAMPLE, zenoh=(endpoint,), camera_timeout_s=WAIT_S)
        with closing(zenoh_cameras(cell)) as cameras:
            messages = cameras.wait()
    messages["/wrist/image_rect"] = messages["/wrist/color"]
    camera = attrs.evolve(SAMPLE.cameras[0], rgb="/wrist/image_rect")
    assert frame_of(camera, messages, CAMERA["pose"])["intrinsics"].tolist() == K.tolist()
    with pytest.raises(Refused, match='"rectified": true or false'):
        frame_of(attrs.evolve(camera, rectified=None), messages, CAMERA["pose"])


def test_a_camera_that_has_died_gives_an_error_and_not_its_last_frame():
    with watching(timeout_s=0.3) as (observe, topics):
        while True:
            try:
                observe()
            except Refused as refusal:
                if "depth" not in topics:
                    assert "no image on /wrist/depth" in str(refusal)
                    break
            else:
                topics.pop("depth", None)


def test_an_image_taken_before_the_call_is_not_given_though_it_arrives_after():
    taken = threading.Event()

    def near():
        taken.set()
        return image(np.full((6, 8), 100, np.uint16), "16UC1")

    with watching(latency_s=0.2, depth=near) as (observe, topics):
        observe()
        taken.clear()
        taken.wait()
        topics["depth"] = image(np.full((6, 8), 2000, np.uint16), "16UC1")
        time.sleep(0.05)  # The near image is now stamped, and still on its way.
        assert observe()["depth"][0, 0] == 2


@pytest.mark.parametrize("slow", ["color", "depth"])
def test_colour_and_depth_are_of_one_moment_though_one_comes_less_often(slow):
    counts = {"color": itertools.count(1), "depth": itertools.count(1)}

    def numbered(topic, shape, dtype, encoding):
        number = next(counts[topic]) % 250
        return None if topic == slow and number % 5 else image(np.full(shape, number, dtype), encoding)

    with watching(
        color=lambda: numbered("color", (6, 8, 3), np.uint8, "rgb8"),
        depth=lambda: numbered("depth", (6, 8), np.float32, "32FC1"),
    ) as (observe, _):
        for frame in observe(), observe():
            assert frame["rgb"][0, 0, 0] == frame["depth"][0, 0]


@pytest.mark.parametrize(("error_s", "message"), [(-60, "stamped 60 s ago"), (60, "stamped 60 s ahead")])
def test_a_camera_whose_clock_disagrees_is_refused(error_s, message):
    with watching(timeout_s=0.3, clock_error_s=error_s) as (observe, _):
        for _ in range(int(WAIT_S / 0.3)):  # Until the publisher has been found.
            with pytest.raises(Refused) as refusal:
                observe()
            if message in str(refusal.value):
                break
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"info": info(width=16)}, "a calibration for 16 x 6"),
        ({"info": info(distortion=float("nan"))}, "/wrist/info: The distortion model"),
        ({"color": image(np.zeros((6, 8, 3), np.uint8), "8UC3")}, "whether it is RGB or BGR"),
        ({"depth": image(np.zeros((3, 4), np.uint16), "16UC1")}, "depth of 4 x 3"),
        ({"depth": image(np.zeros((6, 8), np.uint16), "mono16")}, "16UC1 or 32FC1"),
        ({"color": ("Image", b"not CDR")}, "Cannot decode /wrist/color"),
    ],
)
def test_messages_that_would_put_pixels_in_the_wrong_place_are_refused(changes, message):
    with watching(**changes) as (observe, _), pytest.raises(Refused, match=message):
        observe()
