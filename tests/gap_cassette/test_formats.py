"""The samples are never made again: every later release must open them as they are."""

import tracemalloc
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest

import gap_codec as codec
from gap_cassette.cassette import Cassette
from gap_cassette.containers import limits, mcap_file
from gap_core import hookimpl
from gap_core.api import load_plugins
from gap_core.errors import BadInput, GraphValidationError, PlanningFailed
from gap_core.replay import ReplayTransport
from tests.gap_cassette.helpers import SAMPLES, SUFFIXES, echo, echoing, external, record, replay, run, write
from tests.graphs import call, ref, workflow

DEPTH = (1 + np.arange(6000) * 7919 % 1009 / 4099).astype("<f4").reshape(60, 100)


def sampled(ctx):
    depth = ctx.tool("ext.see", camera="wrist")["depth"]
    try:
        ctx.tool("ext.reach", depth=DEPTH, height=0.25)
    except PlanningFailed as error:
        return depth, str(error)


def refusal(path):
    error = replay(sampled, path).error
    assert type(error) is BadInput and str(path) in str(error)
    return str(error)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_sample_of_version_2_replays(suffix):
    depth, message = replay(sampled, SAMPLES / f"version-2{suffix}").outputs["work"]
    np.testing.assert_array_equal(depth, DEPTH, strict=True)
    assert message == "too far"


def test_an_mpk_is_one_zlib_9_stream_of_a_map():
    record(echoing(1), "run.mpk", echo=echo)
    data = Path("run.mpk").read_bytes()
    assert data[:2] == zlib.compress(b"", 9)[:2]
    assert list(msgpack.unpackb(zlib.decompress(data))) == ["version", "manifests", "calls"]


def test_agentcanvas_cassettes_replay_by_order_and_are_validated_by_their_ports():
    def graph(**inputs):
        nodes = {"look": call("env.observe"), "first": call("sam.segment", **inputs)}
        return workflow(nodes | {"second": call("sam.segment", image=None)})

    sample = SAMPLES / "version-1.mpk"
    outputs = replay(None, sample, graph(image=ref("look.rgb"))).outputs
    np.testing.assert_array_equal(
        outputs["look"]["rgb"], np.arange(12, dtype="u1").reshape(2, 2, 3), strict=True
    )
    assert (outputs["first"]["count"], outputs["second"]["count"]) == (35, 2)
    assert outputs["first"]["overlay"].getpixel((1, 0)) == (3, 4, 5)
    for changed in (graph(), graph(image=ref("look.depth"))):
        assert isinstance(replay(None, sample, changed).error, GraphValidationError)


def test_a_plugin_can_add_a_container():
    class Plain:
        def __init__(self, path):
            self.path, self.calls = path, []
            if data := path.read_bytes():
                self.header, self.calls = codec.unpack(data)
            self.write, self.read = self.calls.append, self.calls.__getitem__

        def finish(self, header):
            self.path.write_bytes(codec.pack([header, self.calls]))

        def __len__(self):
            return len(self.calls)

        def close(self):
            pass

    class Plugin:
        @hookimpl
        def gap_replay_transports(self):
            return [ReplayTransport(".plain", Plain, Plain)]

    assert run(echoing(4), external(echo=echo), record="a.plain", plugins=[Plugin()]).success
    assert replay(echoing(4), "a.plain", plugins=[Plugin()]).outputs == {"work": 4}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_truncation_and_changed_byte_is_refused_on_opening(suffix):
    record(echoing(1), f"good{suffix}", echo=echo)
    data, path = Path(f"good{suffix}").read_bytes(), Path(f"bad{suffix}")
    plugins = load_plugins()
    cut = [data[:size] for size in range(len(data))]
    flipped = [data[:at] + bytes([data[at] ^ 0x11]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*cut, *flipped, data + b"\n", b"version https://git-lfs.github.com/spec/v1\n"]:
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        with pytest.raises(BadInput, match=f"bad{suffix} cannot be read"):
            Cassette(path, plugins)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_newer_version_is_refused_as_such(suffix):
    write(f"new{suffix}", {"version": 4, "other": "layout"}, [])
    assert "has version 4, and this gap reads up to 3" in refusal(f"new{suffix}")


def refusal_and_peak(path):
    tracemalloc.start()
    try:
        return refusal(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_mpk_that_inflates_to_a_gigabyte_is_refused_in_little_memory():
    deflater = zlib.compressobj(9)
    first, more = (deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "ab")
    Path("bomb.mpk").write_bytes(first + more * 1000)
    message, peak = refusal_and_peak("bomb.mpk")
    assert "inflates to more than" in message and peak < 10 << 20


@pytest.mark.parametrize(
    ("claim", "chunks", "says"),
    [(1 << 40, 1, "more than 256 MiB"), (200 << 20, 30, "inflates"), (50, 1, "another size")],
)
def test_an_mcap_with_absurd_chunks_is_refused_without_inflating_them(claim, chunks, says, monkeypatch):
    index = mcap_file.records.ChunkIndex
    with monkeypatch.context() as patch:
        patch.setattr(mcap_file.records, "ChunkIndex", lambda *fields: index(*fields[:-1], claim))
        patch.setattr(mcap_file, "_check_inflation", lambda *sizes: None)
        write("bomb.mcap", {"version": 2}, [{"result": bytes(1 << 20)}] * chunks)
    message, peak = refusal_and_peak("bomb.mcap")
    assert says in message and peak < 10 << 20


def test_millions_of_tiny_items_are_refused_in_bounded_memory():
    row = b"\xdc\x03\xe8" + b"\x80" * 1000
    manifests = b"\xdd" + (5000).to_bytes(4, "big") + row * 5000
    plain = b"\x83\xa7version\x02\xa5calls\x90\xa9manifests" + manifests
    Path("dense.mpk").write_bytes(zlib.compress(plain))
    assert "4,000,000 items" in refusal("dense.mpk")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nothing_is_saved_that_would_be_refused(suffix, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CALL_BYTES", 1000)
    result = run(lambda ctx: ctx.tool("ext.see"), external(see=lambda: bytes(2000)), record=f"run{suffix}")
    assert "one call takes more than" in str(result.error) and not list(Path().iterdir())
