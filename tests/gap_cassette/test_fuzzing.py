"""Whatever a cassette holds gives a result or one of our errors, within caps on time and memory."""

import resource
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import gap_codec as codec
from gap_core.cli import cli
from gap_core.errors import PipelineError, RunHalted
from tests.gap_cassette.helpers import SAMPLES, SUFFIXES, replay, write
from tests.gap_cassette.test_formats import sampled

pytestmark = pytest.mark.timeout(60)
SPARE_BYTES = 512 << 20


@pytest.fixture(autouse=True)
def _capped_memory():
    if not Path("/proc/self/statm").exists():
        pytest.skip("Only Linux can cap a process's memory.")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def use_in_every_way(path):
    error = replay(sampled, path).error
    assert error is None or isinstance(error, PipelineError | RunHalted)
    assert "MemoryError" not in str(error) and "The plugin" not in str(error)
    for arguments in (
        ["show", path],
        ["show", path, "--json"],
        ["diff", path, str(SAMPLES / "version-2.mpk")],
    ):
        done = CliRunner().invoke(cli, ["cassette", *arguments], catch_exceptions=False)
        assert done.exit_code in (0, 1, 2) and "MemoryError" not in done.output


def contents(path):
    header = codec.unpack(zlib.decompress(Path(path).read_bytes()))
    return header, header.pop("calls")


@settings(max_examples=80)
@given(st.sampled_from(["version-1.mpk", "version-2.mpk"]), st.sampled_from(SUFFIXES), st.data())
def test_any_value_in_any_place(sample, suffix, data):
    header, calls = contents(SAMPLES / sample)
    spots = [*places(header), *places(calls)]
    container, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    container[key] = data.draw(ANY_VALUE)
    write(f"fuzz{suffix}", header, calls)
    use_in_every_way(f"fuzz{suffix}")


@settings(max_examples=60)
@given(st.integers(0, 900), st.binary(max_size=4), st.integers(0, 4))
def test_any_bytes_in_an_mpk_under_a_good_checksum(at, inserted, dropped):
    plain = zlib.decompress((SAMPLES / "version-2.mpk").read_bytes())
    Path("fuzz.mpk").write_bytes(zlib.compress(plain[:at] + inserted + plain[at + dropped :], 1))
    use_in_every_way("fuzz.mpk")


@settings(max_examples=100)
@given(st.integers(-400, 220), st.binary(min_size=1, max_size=4) | st.just(b"\xff" * 4))
def test_any_bytes_in_the_chunks_or_index_of_an_mcap_under_good_checksums(at, changed):
    data = bytearray((SAMPLES / "version-2.mcap").read_bytes())
    (summary,) = struct.unpack_from("<Q", data, len(data) - 28)
    at = min(at % len(data), len(data) - len(changed))
    data[at : at + len(changed)] = changed
    struct.pack_into("<I", data, summary - 4, zlib.crc32(data[: summary - 13]))
    struct.pack_into("<I", data, len(data) - 12, zlib.crc32(data[summary:-12]))
    Path("fuzz.mcap").write_bytes(data)
    use_in_every_way("fuzz.mcap")


@pytest.mark.parametrize(
    "value",
    [np.zeros((2**40, 0)), np.zeros(2**40, []), np.ndarray(2**40, "S0", b"")],
    ids=["no columns", "no fields", "no characters"],
)
def test_an_array_of_few_bytes_and_countless_elements(value):
    header, calls = contents(SAMPLES / "version-2.mpk")
    calls[0]["result"]["depth"] = value
    write("fuzz.mcap", header, calls)
    use_in_every_way("fuzz.mcap")


def test_an_interface_that_no_hint_could_give_is_refused():
    header, calls = contents(SAMPLES / "version-2.mpk")
    header["manifests"]["ext.see"]["signature"]["returns"] = {"kind": "list"}
    write("fuzz.mcap", header, calls)
    assert "fuzz.mcap cannot be read" in str(replay(sampled, "fuzz.mcap").error)


@pytest.mark.parametrize("depth", [200, 500, 1000, 100_000])
@pytest.mark.parametrize("key", ["camera", "depth"], ids=["argument", "result"])
def test_deep_nesting(key, depth):
    header, calls = contents(SAMPLES / "version-2.mpk")
    calls[0]["arguments" if key == "camera" else "result"][key] = "here"
    plain = codec.pack(header | {"calls": calls}).replace(b"\xa4here", b"\x91" * depth + b"\0")
    Path("fuzz.mpk").write_bytes(zlib.compress(plain))
    use_in_every_way("fuzz.mpk")
