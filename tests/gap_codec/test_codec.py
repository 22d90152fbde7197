import collections
import contextlib
import enum
import io
import math
import struct
import subprocess
import sys
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from gap_codec import CodecError, decode, encode, pack, unpack
from gap_codec.values import MAX_DEPTH, MAX_NON_STRING_KEYS

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.names:
            for name in expected.dtype.names:
                assert_same(got[name], expected[name])
        else:
            assert got.tobytes() == expected.tobytes()
        if isinstance(expected, np.ndarray):
            assert got.flags.writeable
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert struct.pack("d", got) == struct.pack("d", expected)
    else:
        assert got == expected


def assert_survives(value):
    assert_same(unpack(pack(value)), value)
    assert_same(decode(*encode(value)), value)


def array_blob(kind, header, data=b"", code=1):
    header = msgpack.packb(header)
    return msgpack.packb(msgpack.ExtType(code, struct.pack(">BI", kind, len(header)) + header + data))


def nested(depth):
    return [nested(depth - 1)] if depth else 0


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
keys = atoms | st.tuples(atoms, st.tuples(atoms))
values = st.recursive(
    atoms,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)
RECORD = np.dtype([("id", ">u2"), ("at", "M8[ms]"), ("pose", [("xyz", "<f4", (3,))])], align=True)
SAMPLE = {
    "a": (1, [2**70, None]),
    (1, b"k"): np.float32(1.5),
    3: np.array([[1, 2], [3, 4]], ">i2", order="F"),
}


@quick
@given(values)
def test_plain_values_survive(value):
    assert_survives(value)


@quick
@given(
    arrays.arrays(arrays.nested_dtypes(max_leaves=3), arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
)
def test_arrays_of_any_plain_dtype_survive(array):
    assert_survives([array, array.T, np.flip(array)])


@pytest.mark.parametrize(
    "value",
    [
        [2**64 - 1, 2**64, -(2**63), -(2**63) - 1, -(10**5000), -0.0, math.nan, "caf\udce9", (), ((),)],
        [np.float64(1), np.bool_(True), np.str_("é"), np.str_(""), np.bytes_(b""), np.datetime64("NaT")],
        {np.int8(1): np.timedelta64(3, "25s"), None: np.complex64(1j), 2.5: np.zeros(1, RECORD)[0]},
        np.ones((70, 90), RECORD)[::2],
        np.ones(3, RECORD)[["pose", "id"]],
        np.ones(2, [(("title", "name"), "u1")]),
        np.zeros(3, []),
        np.broadcast_to(np.arange(3), (4, 3)),
        np.arange(9)[::4][:1],
        nested(MAX_DEPTH),
        dict.fromkeys(range(1000)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values_survive(value):
    assert_survives(value)


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_travels_beside_the_body_without_a_copy(order):
    depth = np.asarray(np.random.default_rng(0).random((480, 640)), order=order)
    body, (buffer,) = encode({"depth": depth, "intrinsics": np.eye(3)})
    assert len(body) < 300
    assert len(buffer) == depth.nbytes
    assert np.shares_memory(buffer, depth)
    assert not np.shares_memory(decode(body, [buffer])["depth"], depth)

    received = bytearray(buffer)
    decoded = decode(body, [received])["depth"]
    assert np.shares_memory(decoded, received)
    assert decoded.strides == depth.strides
    assert_same(decoded, depth)
    assert decode(body, [memoryview(bytearray(1) + received)[1:]])["depth"].flags.aligned


def test_buffers_are_matched_in_order_and_must_all_fit():
    value = {"b": (np.zeros(5000), {1: np.ones(6000)}), "a": np.arange(7000)}
    body, buffers = encode(value)
    assert_same(decode(body, buffers), value)
    for wrong in (buffers[:2], buffers[::-1], [*buffers, b""]):
        with pytest.raises(CodecError):
            decode(body, wrong)


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "HSV", "LAB", "I", "I;16", "I;16B", "F"]
)
def test_images_keep_their_mode_and_pixels(mode):
    image = Image.frombytes(mode, (131, 127), np.random.default_rng(0).bytes(131 * 127 * 4))
    assert_survives(image)


@pytest.mark.parametrize("container", ["PNG", "GIF", "BMP"])
def test_an_opened_image_keeps_its_palette_and_info(container):
    file = io.BytesIO()
    Image.radial_gradient("L").convert("RGB").quantize(5).save(file, container, transparency=2, dpi=(72, 72))
    decoded, opened = unpack(pack(Image.open(file))), Image.open(file)
    assert (decoded.mode, decoded.info) == (opened.mode, opened.info)
    assert decoded.convert("RGBA").tobytes() == opened.convert("RGBA").tobytes()


def test_the_inline_form_is_the_one_that_agentcanvas_writes():
    array = np.arange(6, dtype="u1").reshape(1, 2, 3)
    assert pack(array) == array_blob(0, {"dtype": "|u1", "shape": [1, 2, 3]}, array.tobytes())
    header = {"dtype": "uint8", "shape": [1, 2, 3]}
    assert_same(unpack(array_blob(0, header, array.tobytes())), array)
    for extra in ({}, {"mode": "RGB"}):
        assert unpack(array_blob(2, header | extra, array.tobytes())) == Image.fromarray(array)


def test_bytes_from_the_first_release_still_decode():
    stored = bytes.fromhex(
        "83a16193c700040192c70903400000000000000000c093c7000401c4016bc71b01030000001282a56474797065a33c66"
        "34a57368617065900000c03f03c72901000000001c83a56474797065a33e6932a57368617065920202a56f72646572a1"
        "460001000300020004"
    )
    assert_same(unpack(stored), SAMPLE)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({1}, "type is set"),
        (bytearray(1), "bytearray"),
        (memoryview(b""), "memoryview"),
        (collections.OrderedDict(), "OrderedDict"),
        (collections.namedtuple("Point", "x")(1), "Point"),
        (enum.IntEnum("Colour", "red").red, "Colour"),
        (msgpack.ExtType(4, b""), "ExtType"),
        (np.ma.array([1]), "MaskedArray"),
        (np.zeros(1, RECORD).view(np.recarray), "recarray"),
        (type("Metres", (np.float64,), {})(1), "Metres"),
        (np.array([None]), "dtype, object"),
        (np.zeros(1, [("a", "O")]), "more than plain data"),
        (np.bytes_(b"a\0"), "NULs"),
        ({np.float64("nan"): 1, np.float64("nan"): 2}, "same bytes"),
        (dict.fromkeys(range(MAX_NON_STRING_KEYS + 1)), "not strings"),
        (Image.new("L", (0, 3)), "no pixels"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_value_that_would_change_is_refused_by_its_path(value, reason):
    with pytest.raises(CodecError, match=rf"^Cannot encode value\['arms'\]\[1\]\[0\]: .*{reason}"):
        encode({"arms": [0, (value,)]})


def test_cycles_and_deep_nesting_are_refused():
    loop = {"next": []}
    loop["next"].append(loop)
    with pytest.raises(CodecError, match=r"value\[0\]\['next'\]\[0\]: it contains itself"):
        pack([loop])
    with pytest.raises(CodecError, match="nested more than 200 deep"):
        pack(nested(MAX_DEPTH + 1))


def test_plain_values_import_no_library_and_a_missing_one_is_named():
    code = f"""
import sys
from gap_codec import pack, unpack
assert unpack(pack({{1: (2**80, "a")}})) == {{1: (2**80, "a")}}
assert not {{"numpy", "PIL", "torch"}} & sys.modules.keys()
sys.modules["torch"] = None
unpack({array_blob(1, {"dtype": "bfloat16", "shape": [0]})!r})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "CodecError: Cannot decode a value that needs torch" in done.stderr


FAR_FIELD = {"names": ["a"], "formats": ["<f8"], "offsets": [2**31 - 1], "itemsize": 8}
TEXT_FIELD = {"names": ["a"], "formats": [[">U1", [1]]], "offsets": [0], "itemsize": 4}
ONE_HASH = b"".join(pack(index * sys.hash_info.modulus) + b"\0" for index in range(1000))
CORRUPT = {
    "empty": b"",
    "trailing": b"\0\0",
    "deep": b"\x91" * 100_000 + b"\0",
    "lists that claim too much": (b"\xdd" + (100_000).to_bytes(4, "big")) * 1000 + bytes(100_000),
    "keys with one hash": b"\xde" + (1000).to_bytes(2, "big") + ONE_HASH,
    "repeated key": b"\x82\1\1\1\2",
    "list as a key": b"\x81\x90\0",
    "loose marker": msgpack.packb([0, msgpack.ExtType(4, b"")]),
    "unknown extension": msgpack.packb(msgpack.ExtType(99, b"")),
    "unknown kind": array_blob(9, {"dtype": "u1", "shape": [0]}),
    "pointers": array_blob(0, {"dtype": "O", "shape": [1]}, bytes(8)),
    "pointers in a field": array_blob(0, {"dtype": "O,O", "shape": [1]}, bytes(16)),
    "far field": array_blob(0, {"dtype": FAR_FIELD, "shape": [1]}, bytes(8)),
    "huge shape": array_blob(0, {"dtype": "u1", "shape": [2**40]}),
    "negative shape": array_blob(0, {"dtype": "u1", "shape": [-1, -1]}, b"\0"),
    "huge empty image": array_blob(2, {"dtype": "u1", "shape": [2**30, 0], "mode": "L"}),
    "number as a palette": b"\x94\xc7\0\5" + pack(Image.new("L", (1, 1))) + pack([2**30, "RGB"]) + pack({}),
    "no character": array_blob(0, {"dtype": "<U1", "shape": [1]}, b"a\0\0b"),
    "no character in a field": array_blob(0, {"dtype": TEXT_FIELD, "shape": [1]}, b"b\0\0a"),
    "no buffer": array_blob(0, {"dtype": "u1", "shape": [1]}, code=2),
}


@contextlib.contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CORRUPT)
def test_corrupt_bytes_are_refused_in_little_memory(name):
    with little_memory(), pytest.raises(CodecError, match=r"^Cannot decode"):
        unpack(CORRUPT[name])


VALID = pack([SAMPLE, np.ones(2, RECORD), Image.new("RGB", (2, 2)).quantize(2)])


def test_every_truncation_is_refused():
    for length in range(len(VALID)):
        with pytest.raises(CodecError):
            unpack(VALID[:length])


@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@settings(quick, max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(VALID) - 1), st.integers(0, 255)), max_size=3), st.binary())
def test_damaged_bytes_give_a_codec_error_or_a_value_that_encodes(changes, noise):
    damaged = bytearray(VALID)
    for position, byte in changes:
        damaged[position] = byte
    for data in (damaged, noise):
        value = None
        with little_memory(), contextlib.suppress(CodecError):
            value = unpack(data)
        assert pack(unpack(pack(value))) == pack(value)
