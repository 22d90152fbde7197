import io
import struct

import numpy as np
import pytest
from PIL import Image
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


def compressed(format, pixels, codec="PNG", prefix=b""):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, codec)
    return decoded("CompressedImage", format, np.frombuffer(prefix + file.getvalue(), np.uint8))


ORANGE = np.full((8, 8, 3), [250, 120, 10], np.uint8)


@pytest.mark.parametrize(
    ("format", "codec", "stored"),
    [
        ("jpeg", "JPEG", ORANGE),
        ("rgb8; jpeg compressed bgr8", "JPEG", ORANGE),
        ("bgra8; png compressed bgr8", "PNG", ORANGE),
        ("rgb8; png compressed rgb8", "PNG", ORANGE[..., ::-1]),
    ],
)
def test_compressed_colour_is_rgb(format, codec, stored):
    assert compressed(format, stored, codec) == pytest.approx(ORANGE.astype(int), abs=3)


@pytest.mark.parametrize(
    ("format", "prefix"),
    [
        ("16UC1; compressedDepth png", bytes(12)),
        ("16UC1; compressedDepth", bytes(12)),
        ("16UC1; png compressed ", b""),
    ],
)
def test_compressed_millimetres_become_metres(format, prefix):
    depth = compressed(format, np.uint16([[1500, 0, 65535]]), prefix=prefix)
    assert (depth.dtype, depth.tolist()) == (np.float32, [[1.5, 0, 0]])


def test_compressed_float_depth_is_quantised_inverse_depth():
    scale, offset, metres = 100 * 101.0, 1 - 100 * 101 / 10, np.array([0.4, 2.0])
    pixels = np.uint16([[*(scale / metres + offset), 0]])
    depth = compressed("32FC1; compressedDepth png", pixels, prefix=struct.pack("<iff", 0, scale, offset))
    assert depth.dtype == np.float32 and depth[0] == pytest.approx([0.4, 2, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("16UC1; jpeg compressed mono8", "compressedDepth topic"),
        ("16UC1; compressedDepth rvl", "format to png"),
        ("16UC1; compressedDepth png", "not JPEG, PNG or TIFF"),
        ("bayer_rggb8; png compressed ", "not supported"),
    ],
)
def test_a_compressed_image_that_would_be_misread_is_refused(format, message):
    with pytest.raises(ValueError, match=message):
        compressed(format, ORANGE[..., 0])


def test_video_stays_bytes():
    assert decoded("CompressedImage", "h264", np.uint8([1, 2]))["data"].tolist() == [1, 2]


def cloud(rows, padding=0, big_endian=False):
    kinds = {"f4": 7, "f8": 8, "u2": 4, "u4": 6}
    fields = [
        STORE.types["sensor_msgs/msg/PointField"](name, offset, kinds[dtype.str[1:]], 1)
        for name, (dtype, offset) in rows.dtype.fields.items()
    ]
    data = np.frombuffer(b"".join(row.tobytes() + bytes(padding) for row in rows), np.uint8)
    steps = rows.itemsize, rows[0].nbytes + padding
    return decoded("PointCloud2", *rows.shape, fields, big_endian, *steps, data, False)


@pytest.mark.parametrize("order", "<>")
def test_a_padded_cloud_gives_its_finite_points_with_their_colours_and_other_fields(order):
    formats = [order + kind for kind in ("f4", "f4", "f8", "f4", "u2")]
    layout = {
        "names": ["z", "y", "x", "rgb", "ring"],
        "formats": formats,
        "offsets": [0, 4, 8, 20, 25],
        "itemsize": 32,
    }
    rows = np.zeros((2, 2), np.dtype(layout))
    rows["x"], rows["y"], rows["z"], rows["ring"] = [[1, np.nan], [3, 4]], 5, 6, [[1, 2], [3, 4]]
    rows["rgb"] = np.uint32(0xFFFF3300).view(np.float32)  # With its alpha, this is a NaN.
    value = cloud(rows, padding=3, big_endian=order == ">")
    assert (value["points"].dtype, value["points"].tolist()) == (
        np.float32,
        [[1, 5, 6], [3, 5, 6], [4, 5, 6]],
    )
    assert value["colors"] == pytest.approx(np.tile([1, 0.2, 0], (3, 1)))
    assert (value["fields"]["ring"].tolist(), value["header"]["frame_id"]) == ([1, 3, 4], "optical")


def test_an_empty_cloud_has_no_points_and_one_with_no_coordinates_is_refused():
    assert cloud(np.zeros((1, 0), [(axis, "f4") for axis in "xyz"]))["points"].shape == (0, 3)
    with pytest.raises(ValueError, match="needs x, y and z"):
        cloud(np.zeros((1, 1), [("range", "f4")]))
