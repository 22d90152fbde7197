"""Random schedules, controls, failures and messages, against a model of which frames must run, and with what."""

import math

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from gap.jobs import ContextBinding, JobResult, Message
from tests.gap_context_gate.helpers import POSE, Probe, Rig

NEEDS = {"/a": {"pose"}, "/b": {"pose", "info"}, "/c": {"pose", "info"}}
SOURCES = st.sampled_from(list(NEEDS))
STAGE = {"scheduled": 0, "pending_context": 1, "active": 2, "warning": 2, "error": 2, "finished": 3}


class Flaky(Probe):
    def set_context(self, values):
        if values.get("pose") == "poison":
            self.context.clear()
            raise ValueError
        super().set_context(values)


class Gate(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rig = Rig(POSE, ContextBinding("/info", "info", ["/b", "/c"]), unit=Flaky, sources=[])
        self.now, self.context, self.windows, self.expected = 0, {}, {}, []
        self.ever = set()

    @initialize()
    def begin(self):
        self.schedule("/b", 0, None)

    @rule(source=SOURCES, delay=st.integers(-2, 3), length=st.none() | st.integers(1, 9))
    def schedule(self, source, delay, length):
        if source not in self.windows:
            start = self.now + delay
            self.windows[source] = start, start + (length or math.inf)
            self.rig.manager.schedule("s", source, start=start, end=length and start + length)

    @rule(source=SOURCES, control=st.sampled_from(["reset", "reset", "stop", "remove"]))
    def control(self, source, control):
        if source in self.windows:
            getattr(self.rig.manager, control)(f"s:{source}")
            if control != "reset":
                self.windows[source] = 0, 0
            if control == "remove":
                del self.windows[source]
                events = self.rig.events
                events[:] = [e for e in events if isinstance(e, JobResult) or e.job != f"s:{source}"]

    @rule(
        context=st.dictionaries(
            st.sampled_from(["pose", "info"]), st.sampled_from([1, 2, 0, None, "poison"])
        ),
        frames=st.dictionaries(SOURCES, st.sampled_from(["frame", "frame", ValueError()])),
    )
    def tick(self, context, frames):
        self.now += 1
        self.context = {name: value for name, value in (self.context | context).items() if value is not None}
        self.ever |= self.context.keys()
        for source, frame in frames.items():
            start, end = self.windows.get(source, (0, 0))
            if start <= self.now < end and NEEDS[source] <= self.context.keys():
                outputs = {"frame": frame} | {name: self.context[name] for name in NEEDS[source]}
                fails = frame != "frame" or outputs["pose"] == "poison"
                self.expected.append((f"s:{source}", self.now, {} if fails else outputs))
        values = frames | {f"/{name}": value for name, value in context.items()} | {"/clock": 0}
        self.rig.manager.process(Message(stream, self.now, value) for stream, value in values.items())

    @invariant()
    def each_frame_ran_with_all_its_newest_context(self):
        results = [event for event in self.rig.events if isinstance(event, JobResult)]
        assert [(each.job, each.time, each.outputs) for each in results] == self.expected

    @invariant()
    def a_job_leaves_the_gate_once(self):
        for source in self.windows:
            stages = [STAGE[state] for state in self.rig.states(f"s:{source}")]
            assert stages == sorted(stages)
            assert stages.count(1) <= 1
            assert 2 not in stages or NEEDS[source] <= self.ever


TestGate = Gate.TestCase
TestGate.settings = settings(max_examples=60, stateful_step_count=30)
