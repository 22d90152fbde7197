import collections
import dataclasses
import enum
import math
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from PIL import Image
from scipy.spatial.transform import Rotation

from gap_core.errors import ReplayMismatch
from tests.gap_cassette.helpers import SUFFIXES, external, files, record, replay, run

DEPTH = 0.5 + np.random.default_rng(0).random((480, 640), np.float32)
MASK = DEPTH > 1
CLOUD = np.dtype([("ring", "u1"), ("x", "f4")], align=True)
NO_RETURN = np.finfo("f4").max
EPOCH_S = 1.75e9
SECRET = "sk-live-4f9a7c1e"


@dataclasses.dataclass
class Goal:
    height: float


class Thing:
    def __init__(self, **fields):
        vars(self).update(fields)


class Slotted:
    __slots__ = ("z",)

    def __init__(self, z):
        self.z = z


def ring(size):
    thing = Thing(size=size)
    thing.next = thing
    return thing


class Hand(enum.Enum):
    LEFT, RIGHT = 1, 2


def sending(value):
    return lambda ctx: ctx.tool("ext.take", value=value)


def mismatch(recorded, replayed):
    record(sending(recorded), take=lambda value: None)
    error = replay(sending(replayed)).error
    assert error is None or isinstance(error, ReplayMismatch)
    return error and str(error)


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        (0.3, 0.3 + 1e-6),
        (0.0, -1e-9),
        (1, 1.0),
        (math.nan, math.nan),
        ([1.5, 2], (np.float32(1.5), np.int8(2))),
        ({"a": 1, (2, 3): {4}}, {(2, 3): {4}, "a": 1}),
        (np.eye(4), np.eye(4) + 1e-7),
        (DEPTH, np.nextafter(DEPTH, np.float32(9))),
        (DEPTH, np.asfortranarray(DEPTH)),
        (changed(DEPTH, 3, np.nan), changed(DEPTH, 3, np.nan)),
        (np.full(2000, 1e300), np.full(2000, 1e300)),
        (DEPTH * 1j, DEPTH * 1j),
        (np.clongdouble(1j), 1j),
        (np.ones(2000, CLOUD), np.full(2000, 1 + 1e-6).astype(CLOUD)),
        (object(), object()),
        (Thing(z=0.1, api_key="one-key"), Thing(z=0.1 + 1e-7, api_key="another")),
        (Thing(port=1, lock=threading.Lock()), Thing(port=2, lock=threading.Lock())),
        (ring(1), ring(2)),
        ({"w": 1e-9, "x": 0.6, "y": 0.8, "z": 0.0}, {"w": 1e-9, "x": -0.6, "y": -0.8, "z": 0.0}),
    ],
)
def test_arguments_match_to_a_tolerance(recorded, replayed):
    assert mismatch(recorded, replayed) is None


@pytest.mark.parametrize(
    ("recorded", "replayed", "says"),
    [
        (
            {"at": {"z": 0.1}},
            {"at": {"z": 0.105}},
            "Node 'work' (visit work@0) called ext.take with value.at.z = 0.105, where run.mcap has 0.1.",
        ),
        (np.eye(3), changed(np.eye(3), (1, 2), 1e-4), "value[1][2] = 0.0001"),
        (
            {"w": 0.0, "x": 0.6, "y": 0.8, "z": 0.0},
            {"w": 0.0, "x": 0.6, "y": -0.8, "z": 0.0},
            "value.y = -0.8",
        ),
        (10**12, 10**12 + 1, "1000000000001"),
        ({"at": EPOCH_S}, {"at": EPOCH_S + 25 * 60}, "value.at = 1750001500.0"),
        (np.full(2000, EPOCH_S), np.full(2000, EPOCH_S + 25 * 60), "value.flat[0:1024]"),
        (np.full(2000, EPOCH_S), changed(np.full(2000, EPOCH_S), 7, EPOCH_S + 25 * 60), "value.flat[0:1024]"),
        ({"action_token": 31}, {"action_token": 32}, "value.action_token = 32"),
        ({"action_token": "f3a9c1d7e5"}, {"action_token": "f3a9c1d7e6"}, "'f3a9c1d7e6'"),
        ({"action_tokens": [31, 4]}, {"action_tokens": [31, 5]}, "value.action_tokens[1] = 5"),
        ({"token": "red"}, {"token": "green"}, "value.token = 'green'"),
        (True, 1, "value = 1"),
        (1.0, math.nan, "nan"),
        ("left", "right", "'right'"),
        ([1, 2], [1], "(2 items)"),
        ({"a b": 1}, {}, "value['a b'] = absent"),
        ({}, {"new": 1}, "value.new = 1"),
        (DEPTH, changed(DEPTH, (2, 0), DEPTH[2, 0] + 0.001), "value.flat[1024:2048]"),
        (DEPTH, DEPTH + np.float32(0.0001), "value.flat[0:1024]"),
        (DEPTH, DEPTH[:, ::-1], "value.flat["),
        (DEPTH, DEPTH.T, "shape (640, 480)"),
        (changed(DEPTH, 3, np.nan), changed(DEPTH, 3, np.inf), "digest"),
        (
            changed(DEPTH, (0, 0), NO_RETURN),
            changed(DEPTH, (0, [0, 1]), [NO_RETURN, 9]),
            "value.flat[0:1024]",
        ),
        (np.full(2000, 1e308), np.full(2000, -1e308), "digest"),
        (np.ones(2000, CLOUD), changed(np.ones(2000, CLOUD), 7, (1, 1.01)), "value.x.flat[0:1024]"),
        (np.zeros((2**40, 0)), np.zeros((2**41, 0)), "shape (2199023255552, 0)"),
        (MASK, changed(MASK, (9, 9), not MASK[9, 9]), "a bool array of shape (480, 640)"),
        (Image.new("L", (99, 99), 1), Image.new("L", (99, 99), 2), "uint8"),
        (b"a" * 2000, b"b" * 2000, "2,000 bytes"),
        (Goal(0.1), Goal(0.2), "value.height = 0.2"),
        (Thing(at=[Thing(z=0.1)]), Thing(at=[Thing(z=0.105)]), "value.at[0].z = 0.105"),
        (Slotted(0.1), Slotted(0.105), "value.z = 0.105"),
        (Thing(z=0.1), Slotted(0.1), "'Slotted'"),
        (Rotation.from_euler("z", 0.1), Rotation.from_euler("z", 0.2), "0.0998"),
        (collections.deque([1]), collections.deque([2]), "value[0] = 2"),
        (range(3), range(2, -1, -1), "value[0] = 2"),
        (np.ma.array([0, 0], mask=[0, 1]), np.ma.array([0, 0], mask=[1, 1]), "value.mask[0] = True"),
        ({"has_token": True}, {"has_token": False}, "value.has_token = False"),
        (np.float32, np.uint8, "uint8"),
        (Hand.LEFT, Hand.RIGHT, "value = 2"),
        (Path("a"), Path("b"), "'b'"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_changed_argument_is_named_with_both_values(recorded, replayed, says):
    assert says in mismatch(recorded, replayed)


@settings(max_examples=25)
@given(st.integers(1, 70_000), st.integers(0, 2**32), st.sampled_from(["f4", "f8"]))
def test_rounding_never_fails_an_array_and_a_millimetre_always_does(size, seed, dtype):
    rng = np.random.default_rng(seed)
    points, index = rng.uniform(-2, 2, size).astype(dtype), rng.integers(size)
    assert mismatch(points, (points + rng.uniform(-3e-6, 3e-6, size)).astype(dtype)) is None
    assert replay(sending(changed(points, index, points[index] + 0.001))).error


def test_a_large_argument_is_not_stored():
    mismatch([DEPTH, MASK], [DEPTH, MASK])
    assert Path("run.mcap").stat().st_size < DEPTH.nbytes / 100


def plain_bytes(path):
    if path.endswith(".mpk"):
        return zlib.decompress(Path(path).read_bytes())
    with Path(path).open("rb") as file:
        return b"".join(message.data for *_, message in make_reader(file).iter_messages())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("fails", [False, True])
def test_a_secret_is_nowhere_in_the_cassette_and_need_not_match(suffix, fails):
    def ask(url, options, api_key="default-secret", headers={"password": "in-a-dict"}):  # noqa: B006
        return {
            "said": f"bad key {api_key}",
            "body": api_key.encode(),
            "lines": np.array([api_key.encode()]),
            api_key: 1,
            "access_token": "fresh-token",
        }

    def refuse():
        raise PermissionError(f"{SECRET} has expired")

    def using(key):
        def work(ctx):
            ctx.tool("ext.early")  # Nothing yet says that what this returns is a secret.
            options = {"headers": {"Authorization": f"Bearer other-{key}"}}
            ctx.tool("ext.ask", url=f"https://host/?key={key}&v=1", options=options, api_key=key)
            return fails and ctx.tool("ext.refuse")

        return work

    tools = external(early=lambda: [SECRET], ask=ask, refuse=refuse)
    assert run(using(SECRET), tools, record=f"run{suffix}", keep_failed=True).success != fails
    (name,) = files()
    stored = plain_bytes(name)
    assert b"bad key <redacted>" in stored
    assert not [
        text for text in (SECRET, "default-secret", "fresh-token", "in-a-dict") if text.encode() in stored
    ]
    error = run(using("x"), tools, replay=name).error
    assert isinstance(error.cause, PermissionError) if fails else error is None


def test_the_text_around_a_secret_is_still_compared_and_no_message_shows_it():
    def asking(version):
        return lambda ctx: ctx.tool("ext.ask", url=f"/{SECRET}/v{version}", token=SECRET)

    record(asking(1), ask=lambda url, token: 0)
    message = str(replay(asking(2)).error)
    assert "'/<redacted>/v2'" in message and SECRET not in message
