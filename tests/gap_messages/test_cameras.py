import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from gap_messages.lens import undistort
from gap_messages.ros import ros_decoder

STORE = get_typestore(Stores.LATEST)
K = np.array([[600, 0, 322.5], [0, 610, 238], [0, 0, 1]])
P = np.array([[540.0, 0, 330], [0, 540, 240], [0, 0, 1]])


def decoded(name, *fields):
    header = STORE.types["std_msgs/msg/Header"](STORE.types["builtin_interfaces/msg/Time"](1, 0), "optical")
    message = STORE.types[f"sensor_msgs/msg/{name}"](header, *fields)
    return ros_decoder(message.__msgtype__)(bytes(STORE.serialize_cdr(message, message.__msgtype__))).value


def image(pixels, encoding):
    return decoded("Image", *pixels.shape[:2], encoding, 0, pixels[0].nbytes, pixels.view(np.uint8).ravel())


def camera_info(model="plumb_bob", d=(), p=K, binning=0):
    roi = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    matrices = np.array(d, float), K.ravel(), np.eye(3).ravel(), np.c_[p, np.zeros(3)].ravel()
    return decoded("CameraInfo", 480, 640, model, *matrices, binning, binning, roi)


def test_a_saturated_pixel_has_no_depth():
    assert image(np.uint16([[1000, 65535, 0]]), "16UC1").tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("channels", [3, 4])
def test_an_image_of_unknown_channel_order_cannot_pass_for_rgb(channels):
    pixels = np.arange(channels, dtype=np.uint8)[None, None]
    value = image(pixels, f"8UC{channels}")
    assert (value["encoding"], value["pixels"].tolist()) == (f"8UC{channels}", pixels.tolist())


def test_rectified_intrinsics_come_from_the_projection_and_allow_for_binning():
    assert camera_info(p=P)["rectified_intrinsics"].tolist() == P.tolist()
    assert camera_info(p=P, binning=2)["rectified_intrinsics"][0].tolist() == [270, 0, 164.75]


@pytest.mark.parametrize("lens", [{"p": P}, {"d": [0.05]}, {"model": "equidistant", "d": [0] * 4}])
def test_there_are_plain_intrinsics_only_if_they_suit_both_raw_and_rectified_images(lens):
    assert camera_info(d=[0] * 5)["intrinsics"].tolist() == K.tolist()
    assert "intrinsics" not in camera_info(**lens)


@pytest.mark.parametrize(
    ("model", "d", "sources"),
    [
        # Where OpenCV's initUndistortRectifyMap looks for the pixels (40, 30) and (600, 400).
        ("plumb_bob", [-0.3, 0.1, 0.002, -0.003, 0.02], [(64.2, 48.7), (577.7, 387.6)]),
        (
            "rational_polynomial",
            [0.5, -2.6, 0.001, -0.002, 1.5, 0.38, -2.4, 1.4],
            [(32.5, 25), (605.2, 403.4)],
        ),
        ("equidistant", [-0.01, 0.04, -0.04, 0.007], [(66.7, 49.7), (577.3, 386.7)]),
    ],
)
def test_undistorting_agrees_with_opencv(model, d, sources):
    coordinates = np.dstack(np.meshgrid(np.arange(640), np.arange(480)))
    undistorted, intrinsics = undistort(coordinates, camera_info(model, d, p=P))
    assert undistorted[[30, 400], [40, 600]] == pytest.approx(np.array(sources), abs=0.55)
    assert intrinsics.tolist() == K.tolist()


def test_undistorting_invents_no_depth_at_edges_or_where_the_lens_does_not_see():
    depth = np.ones((480, 640), np.float32)
    depth[:, 500:] = 3
    undistorted, _ = undistort(depth, camera_info(d=[0.3]))
    assert np.unique(undistorted).tolist() == [0, 1, 3]
    assert undistorted[0, 0] == 0


@pytest.mark.parametrize(
    ("shape", "lens", "message"),
    [
        ((240, 320), {}, "320 x 240, but its calibration is for 640 x 480"),
        ((480, 640), {"model": "omni", "d": [0.1]}, "'omni' .* is not supported"),
        ((480, 640), {"d": [0.1] * 12}, "is not supported"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(shape, lens, message):
    with pytest.raises(ValueError, match=message):
        undistort(np.zeros(shape), camera_info(**lens))
