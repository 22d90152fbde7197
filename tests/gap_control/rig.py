"""A connector for tests of control flow, and a check that a run replays."""

import threading
from collections import Counter

import gap
from gap_core.errors import GraspFailed, PlanningFailed
from gap_core.tools import tool
from tests.arms import LoggingArm
from tests.graphs import WAIT_S


class Rig(LoggingArm):
    def __init__(self):
        super().__init__()
        self.calls, self.unstick = Counter(), threading.Event()

    def count(self, name):
        self.calls[name] += 1
        return self.calls[name]

    @tool(name="robot.sticky")
    def sticky(self, times=1):
        """Its first calls ignore every cancellation."""
        number = self.count("sticky")
        if number <= times:
            self.unstick.wait(WAIT_S)
        return {"call": number}

    @tool(name="robot.flaky")
    def flaky(self, times=1):
        if (number := self.count("flaky")) <= times:
            raise PlanningFailed(f"No path on call {number}.")
        return {"call": number}

    @tool(name="robot.holding")
    def holding(self):
        """It raises once the arm travels."""
        if self.moving.is_set():
            raise GraspFailed("It fell.")

    @tool(name="robot.button")
    def button(self):
        """It is pressed once the arm travels."""
        assert self.moving.wait(WAIT_S)
        return {"pressed": True}

    def close(self):
        self.unstick.set()


def summary(result):
    errors = [str(each) for each in (*result.caught_errors, result.error) if each]
    return result.success, result.exit_status, result.outputs, errors


def run_and_replay(graph, rig, workers=8, live=(), **options):
    """The live result, once replays with 1 worker and with 8 have given the same."""
    options = {"trace": False, **options}
    recording = {"record": "run.mcap", "keep_failed": True, "max_node_workers": workers}
    with rig:
        result = gap.execute(graph, rig, **recording, **dict(live), **options)
    cassette = "run.mcap" if result.success else "run.failed.mcap"
    for count in (1, 8):
        assert summary(gap.execute(graph, replay=cassette, max_node_workers=count, **options)) == summary(
            result
        )
    return result
