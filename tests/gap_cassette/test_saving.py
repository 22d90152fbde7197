import random
import struct
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.records import Chunk, MessageIndex
from mcap.stream_reader import StreamReader
from mcap.writer import Writer

from gap_cassette.cassette import Cassette
from gap_core.errors import BadInput, PlanningFailed, ReplayExhausted, ReplayMismatch
from gap_core.tools import tool
from tests.gap_cassette.helpers import SUFFIXES, echo, echoing, external, files, record, replay, run
from tests.graphs import WAIT_S

ROOT = str(Path(__file__).parents[2])


def python(program, *arguments):
    program = f"import sys; sys.path.insert(0, {ROOT!r})\n{program}"
    return subprocess.Popen(
        [sys.executable, "-c", program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def failing(ctx):
    raise PlanningFailed(f"got {ctx.tool('ext.echo', value=2)}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_the_earlier_cassette_and_is_kept_only_if_asked(suffix):
    path = Path(f"run{suffix}")
    record(echoing(1), path, echo=echo)
    before = path.read_bytes()
    assert not run(failing, external(echo=echo), record=path).success and files() == [path.name]
    failed = run(failing, external(echo=echo), record=path, keep_failed=True)
    assert path.read_bytes() == before and files() == [f"run.failed{suffix}", path.name]
    assert str(replay(failing, f"run.failed{suffix}").error) == str(failed.error)


def test_a_mended_script_passes_a_kept_failure_until_it_needs_more():
    run(failing, external(echo=echo), record="run.mcap", keep_failed=True)
    assert replay(echoing(2), "run.failed.mcap").success
    error = replay(lambda ctx: [echoing(2)(ctx) for _ in "ab"], "run.failed.mcap").error
    assert isinstance(error, ReplayExhausted) and "The recorded run failed with" in str(error)
    assert isinstance(replay(lambda ctx: None, "run.failed.mcap").error, ReplayMismatch)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_equal_runs_give_equal_cassettes_under_any_name(suffix):
    paths = [Path(f"a{suffix}"), Path(f"new folder/prisé{suffix.upper()}")]
    for path in paths:
        record(echoing([1.5, "a"]), path, echo=echo)
    with Cassette(paths[0]) as first, Cassette(paths[1]) as second:
        assert (first.header, list(first)) == (second.header, list(second))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    record(echoing(1), "~/run.mcap", echo=echo)
    assert files() == ["run.mcap"] and replay(echoing(1), "~/run.mcap").success


def test_recording_through_a_link_replaces_what_it_leads_to():
    Path("link.mcap").symlink_to("real.mcap")
    record(echoing(1), "link.mcap", echo=echo)
    assert Path("link.mcap").is_symlink() and replay(echoing(1), "real.mcap").success


def test_another_programs_mcap_file_is_neither_replaced_nor_replayed():
    writer = Writer("bag.mcap")
    writer.start("ros2")
    writer.finish()
    before = Path("bag.mcap").read_bytes()
    assert isinstance(run(echoing(1), external(echo=echo), record="bag.mcap").error, BadInput)
    assert "bag.mcap cannot be read" in str(replay(echoing(1), "bag.mcap").error)
    assert Path("bag.mcap").read_bytes() == before


def test_the_mcap_library_reads_a_cassette_and_accepts_its_checksums():
    record(lambda ctx: [ctx.tool("ext.see") for _ in range(5)], see=lambda: np.arange(50_000.0))
    with Path("run.mcap").open("rb") as file:
        assert list(StreamReader(file, validate_crcs=True).records)
        file.seek(0)
        reader = make_reader(file, validate_crcs=True)
        assert [channel.topic for _, channel, _ in reader.iter_messages()] == ["/gap/calls"] * 5 + [
            "/gap/header"
        ]
        assert {chunk.compression for chunk in reader.get_summary().chunk_indexes} == {"zstd"}


def test_other_readers_can_seek_a_cassettes_messages_by_time_and_through_their_index():
    began_ns = time.time_ns()
    record(lambda ctx: [ctx.tool("ext.echo", value=each) for each in range(300)], echo=echo)
    ended_ns = time.time_ns()
    with Path("run.mcap").open("rb") as file:
        reader = make_reader(file)
        messages = [message for *_, message in reader.iter_messages()]
        times = [message.log_time for message in messages]
        assert [message.sequence for message in messages] == list(range(301))
        assert began_ns - 10**9 < times[0] < times[-1] < ended_ns + 10**9
        assert len(list(reader.iter_messages("/gap/calls", starting_at=times[280]))) >= 20

        indexed = []
        for index in reader.get_summary().chunk_indexes:
            ((channel, offset),) = index.message_index_offsets.items()
            file.seek(index.chunk_start_offset)
            stream = StreamReader(file, skip_magic=True, emit_chunks=True).records
            chunk, entries = next(stream), next(stream)
            assert isinstance(chunk, Chunk) and isinstance(entries, MessageIndex)
            assert offset == index.chunk_start_offset + index.chunk_length
            plain = zstandard.decompress(chunk.data)
            for log_time, at in entries.records:
                assert struct.unpack_from("<B8xH4xQ", plain, at) == (5, channel, log_time)
                indexed.append(log_time)
        assert indexed == times


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_result_that_cannot_be_stored_stops_the_run_unless_the_arm_has_moved(has_moved):
    def work(ctx):
        if has_moved:
            ctx.tool("t.move")
        return ctx.tool("ext.odd"), ctx.tool("ext.echo", value=1)

    move = tool("t.move", tags=("sim_step",))(lambda: None)
    result = run(work, [move, *external(odd=lambda: {"items": {1}}, echo=echo)], record="run.mcap")
    assert result.outputs == ({"work": ({"items": {1}}, 1)} if has_moved else {}) and not files()
    assert "ext.odd" in str(result.error) and "['items']: its type is set" in str(result.error)


@pytest.mark.parametrize("in_the_motion", [False, True])
def test_only_a_motion_spares_a_run_whose_result_cannot_be_stored_and_no_except_does(in_the_motion):
    called = []

    def work(ctx):
        with suppress(Exception):
            ctx.tool("ext.odd")
        ctx.tool("ext.move")

    odd = tool("ext.odd", external=True, tags=("sim_step",) * in_the_motion)(lambda: {1})
    move = tool("ext.move", external=True, tags=("sim_step",))(lambda: called.append("move"))
    result = run(work, [odd, move], record="run.mcap")
    assert called == ["move"] * in_the_motion
    assert "ext.odd" in str(result.error) and not files()


FULL_DISK = """
import os, resource
from gap_core.connector import Connector
from tests.gap_cassette.helpers import *

class Arm(Connector):
    stop = lambda self: print("stopped")

resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for path in sys.argv[1:]:
    work = lambda ctx: len([ctx.tool("ext.move") for _ in range(50)])
    result = run(work, external(move=lambda: os.urandom(30_000)), connector=Arm(), record=path)
    print(result.outputs, result.success, result.error)
"""


def test_a_full_disk_lets_the_arm_finish_and_harms_no_earlier_cassette():
    names = [f"run{suffix}" for suffix in SUFFIXES]
    for name in names:
        record(echoing(1), name, echo=echo)
    lines = python(FULL_DISK, *names).communicate()[0].splitlines()
    for name, line in zip(names, lines, strict=True):
        assert line.startswith("{'work': 50} False") and f"{name} could not be written" in line
        assert replay(echoing(1), name).success
    assert files() == names


KILLED = """
import os, signal, threading
from tests.gap_cassette.helpers import *

def again(path):
    record(lambda ctx: [ctx.tool("ext.see") for _ in range(10)], path, see=lambda: os.urandom(60_000))

again("run.mcap"), again("run.mpk")
for line in sys.stdin:
    path, delay_s = line.split()
    if not os.fork():
        threading.Timer(float(delay_s), os.kill, (os.getpid(), signal.SIGKILL)).start()
        while True:
            again(path)
    print(os.wait()[1], flush=True)
"""


def test_kill_9_at_50_moments_leaves_a_whole_cassette_and_the_next_recording_tidies_up():
    rng, drafts = random.Random(0), 0
    with python(KILLED) as child:
        for name in ["run.mcap", "run.mpk"] * 25:
            print(name, rng.uniform(0, 0.03), file=child.stdin, flush=True)
            assert child.stdout.readline() == "9\n"
            drafts += len(files()) > 2
            with Cassette(name) as cassette:
                assert [len(each.result) for each in cassette] == [60_000] * 10
    record(echoing(1), echo=echo)
    assert drafts and files() == ["run.mcap", "run.mpk"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_runs_aimed_at_one_cassette_leave_one_of_them_whole(suffix):
    barrier = threading.Barrier(4, timeout=WAIT_S)

    def recording(number):
        def who():
            barrier.wait()
            return number

        record(lambda ctx: [ctx.tool("ext.who") for _ in range(20)], f"run{suffix}", who=who)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(recording, range(4)))
    with Cassette(f"run{suffix}") as cassette:
        assert [each.result for each in cassette] in [[number] * 20 for number in range(4)]
    assert files() == [f"run{suffix}"]


def test_a_replay_keeps_its_cassette_when_another_run_replaces_the_file():
    def work(ctx):
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(record, echoing(2), echo=echo).result()
        return ctx.tool("ext.see").sum()

    record(lambda ctx: ctx.tool("ext.see"), see=lambda: np.ones(100_000))
    assert replay(work).outputs == {"work": 100_000}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_memory_does_not_grow_with_the_length_of_a_cassette(suffix):
    def work(ctx):
        for _ in range(80):
            ctx.tool("ext.see")

    frame = np.zeros(1 << 19, np.uint8)
    record(echoing(1), f"run{suffix}", echo=echo)
    tracemalloc.start()
    try:
        record(work, f"run{suffix}", see=lambda: frame)
        assert replay(work, f"run{suffix}").success
        assert isinstance(replay(lambda ctx: None, f"run{suffix}").error, ReplayMismatch)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * frame.nbytes


ROWS, COLUMNS = np.mgrid[:480, :640]
BLOCKS = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8).repeat(40, 0).repeat(40, 1)


@pytest.mark.parametrize(
    "image",
    [
        BLOCKS + (np.hypot(ROWS, COLUMNS) // 9).astype(np.uint8)[..., None],
        (1000 + ROWS + np.hypot(COLUMNS, ROWS - 99)).astype(np.uint16),
        np.hypot(ROWS - 200, COLUMNS - 300) % 90 < 40,
    ],
    ids=["colour", "depth", "mask"],
)
def test_noise_free_images_take_little_more_room_than_in_one_zlib_blob(image):
    for suffix in SUFFIXES:
        frames = (np.roll(image, 7 * count, axis=1) for count in range(4))
        record(
            lambda ctx: [ctx.tool("ext.see") for _ in range(4)],
            f"run{suffix}",
            see=lambda frames=frames: next(frames),
        )
    assert Path("run.mcap").stat().st_size <= 1.15 * Path("run.mpk").stat().st_size
