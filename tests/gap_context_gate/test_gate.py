import math

import pytest

from gap.errors import BadInput, GuardLimitExceeded
from gap.jobs import ContextBinding, ContextCache, JobFactory, JobResult, JobSpec, Message
from tests.gap_context_gate.helpers import INFO, JOB, POSE, Probe, Rig


def test_context_blocks_a_job_until_its_stream_has_a_value():
    rig = Rig(POSE)
    assert (rig.status().state, rig.status().missing) == ("pending_context", ("/pose",))
    rig.tick(1, pose=7)
    rig.tick(2, cam="a")
    assert rig.states() == ["scheduled", "pending_context", "active"]
    assert rig.outputs() == [{"pose": 7, "frame": "a"}]


def test_primary_data_is_dropped_while_gated_and_taken_on_the_opening_tick():
    rig = Rig(POSE)
    rig.tick(1, cam="a")
    assert rig.units[0].data == rig.units[0].context_calls == []
    rig.tick(2, cam="b", pose=7)
    assert rig.outputs() == [{"pose": 7, "frame": "b"}]
    assert rig.status().drops == {"gated": 1}


def test_a_value_from_an_earlier_tick_opens_the_gate_and_is_delivered():
    rig = Rig(POSE, INFO)
    rig.tick(1, pose=7)
    rig.tick(4, other=0)
    assert (rig.status().missing, rig.status().waiting_s) == (("/info",), 3)
    rig.tick(5, info=8, cam="a")
    assert rig.units[0].context_calls == [{"pose": 7, "info": 8}]


def test_dynamic_aux_is_not_gated_and_every_message_accumulates():
    rig = Rig(dynamic_aux={"monitor": "/monitor"})
    rig.tick(1, cam="a")
    rig.manager.process([Message("/monitor", 2, 1), Message("/monitor", 3, 2), Message("/cam", 4, "b")])
    assert rig.states() == ["scheduled", "active"]
    assert rig.units[0].data == [{"frame": "a"}, {"monitor": 1}, {"monitor": 2}, {"frame": "b"}]
    assert len(rig.results()) == 2


def test_aux_is_none_until_it_has_a_value_and_none_clears_it():
    rig = Rig(aux={"roi": "/roi"})
    for time, values in enumerate([{}, {"roi": 5}, {}, {"roi": None}]):
        rig.tick(time, cam="a", **values)
    assert [each["roi"] for each in rig.outputs()] == [None, 5, 5, None]


def test_gates_are_derived_for_each_source_and_are_independent():
    bindings = ContextBinding("/pose", "pose", ["/cam"]), ContextBinding("/info", "pose", ["/other"])
    rig = Rig(*bindings, sources=["/cam", "/other", "/free"])
    job = rig.manager.factory.create("s", "/other")
    assert job.gating_streams == job.missing_context({"/pose"}) == {"/info"}
    assert job.missing_context({"/info"}) == set()
    rig.tick(1, pose=7, cam=0, other=0, free=0)
    assert [(each.state, each.processed) for each in rig.manager.statuses()] == [
        ("active", 1),
        ("pending_context", 0),
        ("active", 1),
    ]


def test_a_refill_for_one_job_does_not_fire_context_on_active_ones():
    rig = Rig(POSE, INFO)
    rig.tick(1, pose=7, info=8, cam=0)
    rig.manager.schedule("s", "/late")
    rig.tick(2, cam=0, late=0)
    rig.tick(3, cam=0, pose=9)
    assert rig.units[0].context_calls == [{"pose": 7, "info": 8}, {"pose": 9}]
    assert rig.outputs("s:/late") == [{"pose": 7, "info": 8, "frame": 0}]


@pytest.mark.parametrize(
    ("method", "state"), [("set_context", "warning"), ("accumulate", "warning"), ("finalize", "error")]
)
def test_context_survives_a_failure_on_the_opening_tick(method, state):
    def fail_once(*arguments):
        delattr(rig.units[0], method)
        raise ValueError("once")

    rig = Rig(POSE)
    setattr(rig.units[0], method, fail_once)
    rig.tick(1, pose=7, cam="a")
    assert (rig.status().state, rig.status().detail) == (state, "ValueError: once")
    rig.tick(2, cam="b")
    assert rig.outputs() == [{}, {"pose": 7, "frame": "b"}]
    assert (rig.status().state, rig.status().failed) == ("active", 1)


def test_a_reset_gives_a_fresh_unit_all_its_context_again():
    rig = Rig(POSE, aux={"roi": "/roi"})
    rig.tick(1, pose=7, roi=2, cam="a")
    rig.manager.reset(JOB)
    rig.tick(2, cam="b")
    assert (rig.units[1].context_calls, rig.units[1].data) == ([{"roi": 2, "pose": 7}], [{"frame": "b"}])
    assert rig.states() == ["scheduled", "pending_context", "active"]


def test_none_opens_no_gate_and_no_frame_runs_on_the_value_that_it_withdrew():
    rig = Rig(POSE)
    rig.tick(1, pose=None, cam="a")
    assert rig.status().state == "pending_context"
    rig.tick(2, pose=0, cam="b")
    rig.tick(3, pose=None, cam="c")
    assert rig.status().detail == "'/pose' has had no value since 3.000."
    rig.tick(4, pose=1, cam="d")
    assert rig.outputs() == [{"pose": 0, "frame": "b"}, {"pose": 1, "frame": "d"}]
    assert rig.status().drops == {"gated": 1, "stale": 1}


def test_a_none_from_before_a_clock_restarted_does_not_keep_the_gate_shut():
    rig = Rig(POSE)
    rig.tick(500, pose=None)
    rig.tick(1, pose=7, cam="a")
    assert rig.outputs() == [{"pose": 7, "frame": "a"}]


def test_a_context_reader_is_the_only_judge_of_what_has_a_value():
    store = ContextCache()
    rig = Rig(POSE, reader=store.read)
    rig.tick(1, pose="not in the store", cam="a")
    store.record(Message("/pose", 1, None))
    rig.tick(2, cam="b")
    store.record(Message("/pose", 2, 7))
    rig.tick(3, cam="c")
    store.record(Message("/pose", 4, 8))
    rig.tick(5, cam="d")
    assert rig.outputs() == [{"pose": 7, "frame": "c"}, {"pose": 8, "frame": "d"}]


@pytest.mark.parametrize("fault", [ValueError(), SystemExit(3), GuardLimitExceeded()])
def test_one_jobs_exception_harms_no_other(fault):
    rig = Rig(sources=["/cam", "/other"])
    rig.tick(1, cam=fault, other="a")
    assert rig.results()[0].error is fault
    assert (rig.outputs("s:/other"), rig.status("s:/other").state) == ([{"frame": "a"}], "active")


def test_a_failed_reset_harms_no_other_job_and_a_later_one_fixes_it():
    faults = []

    def unit():
        if faults:
            raise faults.pop()
        return Probe()

    rig = Rig(POSE, unit=unit, sources=["/cam", "/other"])
    faults.append(OSError("no device"))
    for status in rig.manager.statuses():
        rig.manager.reset(status.job)
    rig.tick(1, pose=7, cam="a", other="a")
    assert (rig.status().state, rig.status().drops) == ("error", {"broken": 1})
    assert "no device" in rig.status().detail
    assert len(rig.results("s:/other")) == 1
    rig.manager.reset(JOB)
    rig.tick(2, cam="b")
    assert rig.outputs() == [{"pose": 7, "frame": "b"}]


STATES = ["scheduled", "pending_context", "active", "warning", "error", "finished"]


def rig_in(state):
    rig = Rig(POSE, sources=[])
    rig.manager.schedule("s", "/cam", start=1)
    steps = [
        lambda: rig.tick(1, other=0),
        lambda: rig.tick(2, pose=7),
        lambda: rig.tick(3, cam=ValueError()),
        lambda: (setattr(rig.units[0], "finalize", None), rig.tick(4, cam=0)),
        lambda: rig.manager.stop(JOB),
    ]
    for step in steps[: STATES.index(state)]:
        step()
    assert rig.status().state == state
    rig.events.clear()
    return rig


@pytest.mark.parametrize("state", STATES)
def test_stop_reset_and_remove_work_in_each_state(state):
    stopped, reset, removed = rig_in(state), rig_in(state), rig_in(state)
    stopped.manager.stop(JOB)
    reset.manager.reset(JOB)
    removed.manager.remove(JOB)
    assert reset.status().state == ("active" if state in ("warning", "error") else state)
    for rig in (stopped, reset, removed):
        rig.tick(9, pose=7, cam="a")
    assert (stopped.status().state, stopped.results()) == ("finished", [])
    assert reset.outputs() == ([] if state == "finished" else [{"pose": 7, "frame": "a"}])
    assert removed.manager.statuses() == removed.results() == []
    with pytest.raises(BadInput, match="no job 's:/cam'"):
        removed.status()


def test_a_listener_may_stop_jobs_in_the_middle_of_a_tick():
    rig = Rig(others=[JobSpec("t", Probe, "frame")])
    rig.manager.schedule("t", "/cam")
    rig.manager.on_event = lambda event: isinstance(event, JobResult) and rig.manager.stop("t:/cam")
    rig.tick(1, cam=0)
    assert [(each.state, each.processed) for each in rig.manager.statuses()] == [
        ("active", 1),
        ("finished", 0),
    ]


def test_a_duplicate_job_is_refused_and_the_first_goes_on():
    rig = Rig()
    with pytest.raises(BadInput, match="already a job 's:/cam'"):
        rig.manager.schedule("s", "/cam")
    rig.tick(1, cam=0)
    assert (len(rig.results()), rig.units[0].data) == (1, [{"frame": 0}])


def test_a_job_takes_only_the_messages_between_its_start_and_end():
    rig = Rig(sources=[])
    rig.manager.schedule("s", "/cam", start=2, end=4)
    rig.manager.schedule("s", "/missed", start=0.1, end=0.2)
    rig.manager.process(
        [Message(stream, time, time) for time in range(1, 7) for stream in ("/cam", "/missed")]
    )
    assert [each["frame"] for each in rig.outputs()] == [2, 3]
    assert rig.results("s:/missed") == []
    assert {each.state for each in rig.manager.statuses()} == {"finished"}


@pytest.mark.parametrize("epoch", [0, 1.8e9])
@pytest.mark.parametrize("stream", ["cam", "pose", "other"])
@pytest.mark.parametrize("when", [0, 3])
def test_one_far_future_timestamp_neither_stalls_nor_expires_anything(epoch, stream, when):
    rig = Rig(ContextBinding("/pose", "pose", max_age_s=1), sources=[])
    rig.manager.schedule("s", "/cam", end=epoch + 8)
    rig.manager.schedule("s", "/later", start=epoch + 20)
    for second in range(10):
        if second == when:
            rig.tick(epoch + 1e9, **{stream: "bad"})
        rig.tick(epoch + second, pose=second, cam=second)
    assert rig.outputs() == [{"pose": second, "frame": second} for second in range(8)]
    assert [each.state for each in rig.manager.statuses()] == ["finished", "scheduled"]


@pytest.mark.parametrize("epoch", [0, 1.8e9])
@pytest.mark.parametrize("offset", [1e9, 3600, -1e9])
@pytest.mark.parametrize("seconds", [[0], [3], range(10)])
def test_a_stream_on_a_wrong_clock_neither_stalls_nor_expires_the_others(epoch, offset, seconds):
    rig = Rig(POSE, sources=[])
    rig.manager.schedule("s", "/cam", end=epoch + 8)
    rig.manager.schedule("s", "/silent", start=epoch + 2, end=epoch + 6)
    rig.manager.schedule("s", "/later", start=epoch + 80)
    silent = []
    for second in range(70):
        for part in (0.1, 0.2, 0.3) if second in seconds else ():
            rig.tick(epoch + offset + second + part, other="bad")
        rig.tick(epoch + second, pose=second, cam=second)
        silent.append(rig.status("s:/silent").state)
    assert rig.outputs() == [{"pose": second, "frame": second} for second in range(8)]
    assert silent == ["scheduled"] * 2 + ["active"] * 64 + ["finished"] * 4
    assert [each.state for each in rig.manager.statuses()] == ["finished", "finished", "scheduled"]


@pytest.mark.parametrize("ahead_s", [2, 30, 59, 5000])
@pytest.mark.parametrize("seconds", [[10], [39], range(10, 40), range(40)], ids=str)
def test_streams_that_jump_ahead_cut_off_none_of_another_jobs_frames(ahead_s, seconds):
    rig = Rig(sources=[], dynamic_aux={"monitor": "/monitor"})
    rig.manager.schedule("s", "/cam", end=40)
    for second in range(40):
        if second in seconds:
            rig.tick(second + ahead_s, other=0, monitor=0)
        rig.tick(second, cam=second)
    assert (len(rig.results()), rig.status().state) == (40, "active")


def test_a_jobs_own_stream_ends_it_only_with_two_stamps_in_a_row():
    rig = Rig(sources=[])
    rig.manager.schedule("s", "/cam", end=4)
    for time in (1, 30, 2, 3, 4, 5):
        assert rig.status().state == "active"
        rig.tick(time, cam=0)
    assert ([each.time for each in rig.results()], rig.status().state) == ([1, 2, 3], "finished")


def test_other_streams_end_a_silent_job_a_minute_after_its_end():
    rig = Rig(sources=[])
    rig.manager.schedule("s", "/cam", end=100)
    rig.tick(0, cam=0)
    for time in range(10, 161, 10):
        assert rig.status().state == "active"
        rig.tick(time, other=0)
    assert rig.status().state == "finished"


def test_a_real_jump_in_time_is_followed():
    rig = Rig(sources=[])
    rig.manager.schedule("s", "/cam", end=5000)
    for time in (0, 3600, 7200, 10800):
        rig.tick(time, cam=time)
    assert ([each.time for each in rig.results()], rig.status().state) == ([0, 3600], "finished")


def test_stale_context_drops_a_frame_and_warns_without_closing_the_gate():
    rig = Rig(ContextBinding("/pose", "pose", max_age_s=0.1))
    rig.tick(1.8e9 + 0.1, pose=1)
    rig.tick(1.8e9 + 0.2, cam="just in time")
    rig.tick(1.8e9 + 0.3, cam="too late")
    assert "'/pose' is 0.2 s old" in rig.status().detail
    rig.tick(1.8e9 + 0.4, pose=2, cam="fresh")
    assert [each["frame"] for each in rig.outputs()] == ["just in time", "fresh"]
    assert rig.states() == ["scheduled", "pending_context", "active", "warning", "active"]
    assert rig.status().drops == {"stale": 1}


def test_context_from_before_a_clock_went_back_never_passes_for_new():
    rig = Rig(INFO)
    rig.tick(50, info="old", cam=0)
    rig.tick(1, info="new")
    for time in (2, 49, 51):
        rig.tick(time, cam=0)
    assert [each["info"] for each in rig.outputs()] == ["old", "new", "new", "new"]


def test_an_old_value_that_arrives_late_replaces_no_newer_one():
    rig = Rig(INFO)
    rig.tick(50, info="new")
    rig.tick(1, info="old")
    rig.tick(51, cam=0)
    assert rig.outputs() == [{"info": "new", "frame": 0}]


def test_a_late_frame_gets_the_context_of_its_own_time():
    rig = Rig(POSE)
    for millisecond in range(1, 500):
        rig.tick(millisecond / 1000, pose=millisecond)
    for time in (0.1005, 0.6, 0.2005, 0.0005):
        rig.tick(time, cam=0)
    assert [each["pose"] for each in rig.outputs()] == [100, 499, 200]
    assert rig.status().drops == {"stale": 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContextBinding("", "pose"), "names no stream"),
        (lambda: ContextBinding("/pose", "pose", []), "List some"),
        (lambda: ContextBinding("/pose", "pose", "/cam"), "List some"),
        (lambda: ContextBinding("/pose", "pose", max_age_s=math.nan), "max_age_s"),
        (lambda: Rig(max_wait_s=-1), "max_wait_s"),
        (lambda: Rig(POSE, ContextBinding("/other", "pose")), "binds 'pose' twice"),
        (lambda: Rig(dynamic_aux={"again": "/cam"}), "a stream twice"),
        (lambda: Rig().manager.schedule("ss", "/x"), "Did you mean 's'"),
        (lambda: Rig().manager.schedule("s", "/x", start=2, end=2), "start before its end"),
        (lambda: Rig().tick(math.nan, cam=0), "not a finite number"),
        (lambda: JobFactory([JobSpec("a", Probe, "x"), JobSpec("a", Probe, "y")]), "Two specs"),
    ],
)
def test_what_can_never_work_is_refused(make, message):
    with pytest.raises(BadInput, match=message):
        make()
