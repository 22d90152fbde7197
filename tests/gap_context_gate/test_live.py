import subprocess
import sys
import threading

import numpy as np
import pytest

from gap.errors import BadInput
from gap.jobs import JobResult, JobSpec, Message, PushSource, open_source
from gap_context_gate import diagnosis, manager
from gap_messages import backlog
from gap_messages.sources import push
from tests.gap_context_gate.helpers import INFO, JOB, POSE, Probe, Rig
from tests.graphs import WAIT_S


class Held(Probe):
    def __init__(self):
        super().__init__()
        self.entered, self.released = threading.Event(), threading.Event()

    def accumulate(self, data):
        self.entered.set()
        assert self.released.wait(WAIT_S)
        super().accumulate(data)

    def cancel(self):
        self.released.set()


def held_rig(**more):
    rig = Rig(POSE, unit=Held, live=True, **more)
    rig.tick(0, pose=0, cam=0)
    assert rig.units[0].entered.wait(WAIT_S)
    return rig


def test_a_slow_job_counts_its_drops_starves_no_other_and_keeps_each_frames_context():
    rig = held_rig(others=[JobSpec("fast", Probe, "frame", [POSE], max_wait_s=None)])
    rig.manager.schedule("fast", "/cam")
    finished = threading.Semaphore(0)
    rig.manager.on_event = lambda event: (rig.events.append(event), finished.release())
    frame = np.zeros(backlog.MAX_BYTES // 8, np.uint8)
    for time in range(1, 51):
        rig.tick(time, pose=time, cam=frame)
        assert finished.acquire(timeout=WAIT_S)
    assert (rig.status("fast:/cam").processed, rig.status().drops) == (50, {"behind": 42})
    rig.units[0].released.set()
    rig.manager.drain()
    assert [(each.time, each.outputs["pose"]) for each in rig.results()] == [
        (t, t) for t in (0, *range(43, 51))
    ]
    rig.manager.close()


def test_a_backlog_is_bounded_in_number(caplog):
    rig = held_rig()
    with rig.manager:
        rig.manager.process(Message("/cam", 1, 0) for _ in range(backlog.MAX_MESSAGES + 5))
        assert rig.status().drops == {"behind": 5}
    assert caplog.text.count("cannot keep up") == 1


def test_after_a_burst_no_frame_runs_that_has_waited_too_long(clock):
    rig = held_rig(max_wait_s=1)
    with rig.manager:
        rig.manager.process(Message("/cam", 1, "burst") for _ in range(30))
        clock.now += 0.5
        rig.tick(2, cam="recent")
        clock.now += 0.6
        rig.units[0].released.set()
        rig.manager.drain()
        assert ([each["frame"] for each in rig.outputs()], rig.status().drops) == (
            [0, "recent"],
            {"behind": 30},
        )


@pytest.mark.parametrize(("live", "frames"), [(True, ["new"]), (False, ["old", "new"])])
def test_time_in_a_live_sources_queue_counts_as_waiting_and_costs_no_context(clock, live, frames):
    rig, source = Rig(POSE, max_wait_s=1), PushSource(live=live)
    source.push("/pose", 7)
    source.push("/cam", "old")
    clock.now += 2
    source.push("/cam", "new")
    source.close()
    with rig.manager:
        rig.manager.run(source)
    assert rig.outputs() == [{"pose": 7, "frame": frame} for frame in frames]


def test_a_live_source_that_overflows_never_blocks_and_pairs_no_frame_wrongly(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_MESSAGES", 10)
    rig, source = Rig(POSE, INFO), PushSource()
    rig.tick(0, pose=-1, info=-1)
    source.push("/info", "sent once")
    for index in range(100):
        source.push("/pose", index)
        source.push("/cam", index)
    source.push("/pose", 100)
    source.close()
    with rig.manager:
        rig.manager.run(source)
    assert rig.outputs() == [{"pose": index, "info": "sent once", "frame": index} for index in range(95, 100)]
    assert rig.status().drops == {"behind": 94, "stale": 1}


@pytest.mark.parametrize("control", ["stop", "reset"])
def test_work_from_before_a_stop_or_reset_gives_no_result(control):
    rig = held_rig()
    with rig.manager:
        rig.tick(1, cam=1)
        getattr(rig.manager, control)(JOB)
        rig.manager.drain()
        assert (rig.results(), rig.status().drops) == ([], {"stopped": 2})


@pytest.mark.parametrize("control", ["stop", "reset"])
def test_a_unit_that_hangs_is_left_behind_by_a_stop_or_reset(control, monkeypatch):
    monkeypatch.setattr(manager, "_GRACE_S", 0)
    rig = held_rig()
    hung = rig.units[0]
    hung.cancel = lambda: None
    with rig.manager:
        getattr(rig.manager, control)(JOB)
        if control == "reset":
            rig.units[1].released.set()
        rig.tick(1, cam=1)
        rig.manager.drain()
        assert rig.outputs() == ([{"pose": 0, "frame": 1}] if control == "reset" else [])
        assert rig.status().dropped == 0  # So the first frame is still in the unit that hangs.
    hung.released.set()


def test_a_job_finishes_its_backlog_from_before_its_end():
    rig = Rig(unit=Held, live=True, sources=[])
    rig.manager.schedule("s", "/cam", end=3)
    for time in range(5):
        rig.tick(time, cam=time)
    rig.units[0].released.set()
    rig.manager.drain()
    assert [each["frame"] for each in rig.outputs()] == [0, 1, 2]
    assert rig.events[-1].state == "finished"


def test_a_listeners_exception_is_not_lost_on_a_jobs_thread():
    rig = Rig(live=True)
    with rig.manager:
        rig.manager.on_event = lambda event: isinstance(event, JobResult) and 1 / 0
        rig.tick(0, cam=0)
        with pytest.raises(ZeroDivisionError):
            rig.manager.drain()


@pytest.mark.parametrize("live", [True, False])
def test_pushed_messages_keep_their_order(live):
    rig, source = Rig(POSE), open_source("push:", live=live)

    def produce():
        for index in range(1000):
            source.push("/pose", index)
            source.push("/cam", index)
        source.close()

    threading.Thread(target=produce).start()
    with rig.manager:
        rig.manager.run(source)
    assert rig.outputs() == [{"pose": index, "frame": index} for index in range(1000)]
    assert source.push("/cam", 0) is False


def test_a_producer_may_fill_its_buffer_again_after_a_push():
    rig, source, buffer = Rig(), PushSource(live=False), np.zeros(1)
    for index in range(3):
        buffer[0] = index
        source.push("/cam", {"depth": buffer})
    source.close()
    rig.manager.run(source)
    assert [each["frame"]["depth"][0] for each in rig.outputs()] == [0, 1, 2]


def test_pushing_with_no_reader_is_refused_instead_of_hanging(monkeypatch):
    monkeypatch.setattr(push, "_READER_TIMEOUT_S", 0)
    source = PushSource(live=False)
    with pytest.raises(BadInput, match="Nothing reads"):
        for _ in range(push.MAX_WAITING + 1):
            source.push("/cam", 0)


def test_a_binding_that_never_resolves_on_a_live_source_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(diagnosis, "PATIENCE_S", 0)
    rig, source = Rig(POSE), PushSource()
    source.push("/poses", 1)
    source.close()
    rig.manager.run(source)
    assert "It lacks '/pose'. Nearest to '/pose' among the streams seen: '/poses'" in caplog.text


MANY = """
import sys
from gap.jobs import *

class Count:
    def set_context(self, values): pass
    def accumulate(self, data): pass
    def finalize(self): return 0

never = ContextBinding("/never", "never", ["/gated"])
spec = JobSpec("s", Count, "x", [ContextBinding("/pose", "pose"), never])
manager = JobManager(JobFactory([spec]))
manager.schedule("s", "/cam"), manager.schedule("s", "/gated")
streams = ["/pose", "/gated", *["/cam"] * 8]
for tick in range(100):
    manager.process([Message(streams[i % 10], tick + i / 1000, [i], stamp=tick + i / 1000 + 1) for i in range(1000)])
    if tick in (10, 99):
        print(sys.getallocatedblocks())
print(sum(status.processed + status.dropped for status in manager.statuses()))
"""


def test_memory_is_flat_over_many_messages():
    early, late, handled = map(int, subprocess.check_output([sys.executable, "-c", MANY]).split())
    assert handled == 90_000  # The rest are poses.
    assert late - early < 1000  # Blocks of memory.
