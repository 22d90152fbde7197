"""A winch that is simulated or real, for tests of resuming."""

import gap
from gap.errors import BadInput, PlanningFailed, ToolError
from gap_core.connector import Connector
from gap_core.tools import tool
from gap_trace.reader import open_trace


class Winch(Connector):
    """Its moves are relative, so one that is repeated or left out shows in its height."""

    def __init__(self, simulated=True, height=0, jams_at=None):
        self.simulated, self.height, self.jams_at, self.log = simulated, height, jams_at, []

    @tool(name="robot.lift", tags=("sim_step",))
    def lift(self, by: int, ctx=None):
        self.log.append(by)
        if by == self.jams_at:
            self.height += 0.5
            raise PlanningFailed("It jammed.")
        self.height += by
        return {"height": self.height}

    @tool(name="robot.read")
    def read(self):
        self.log.append("read")
        return {"height": self.height}

    def observer(self):
        return lambda: {"height": self.height}

    def snapshot(self):
        return {"height": self.height}

    def restore(self, snapshot):
        if not self.simulated and snapshot["height"] != self.height:
            raise BadInput(f"It must be at {snapshot['height']}.")
        self.height = snapshot["height"]


class Faulty:
    """`t.check` fails until it is fixed."""

    def __init__(self, fixed=False):
        self.fixed = fixed

    @tool(name="t.check")
    def check(self, value=None):
        if not self.fixed:
            raise ToolError("t.check", "It is broken.")
        return {"value": value}


def lift(by):
    return {"type": "tool", "tool": "robot.lift", "inputs": {"by": by}}


def broken(graph, winch, *tools, **options):
    result = gap.execute(graph, winch, tools=[Faulty(), *tools], **{"trace_dir": "first", **options})
    assert not result.success and result.trace_error is None
    return result


def resumed(graph, winch, *tools, **options):
    options = {"resume": "first", "trace_dir": "second", **options}
    return gap.execute(graph, winch, tools=[Faulty(fixed=True), *tools], **options)


def addresses(folder):
    return [visit.address for visit in open_trace(folder).visits]
