"""An arm that logs what is done to it."""

import threading

from gap_core.connector import Connector
from gap_core.tools import tool
from gap_core.types import Se3Pose
from tests.graphs import WAIT_S


class LoggingArm(Connector):
    def __init__(self):
        self.log, self.moving, self.is_stopped = [], threading.Event(), False

    @tool(name="robot.nudge", tags=("sim_step",))
    def nudge(self, by="nudge", pose: Se3Pose | None = None):
        assert not self.is_stopped
        self.log.append(by)
        return {"count": len(self.log)}

    @tool(name="robot.travel", tags=("sim_step",))
    def travel(self, ctx):
        """Moves until it is cancelled."""
        self.moving.set()
        assert ctx.cancel_token.wait(WAIT_S)
        self.log.append("halted")

    @tool(name="robot.set_off", tags=("sim_step",))
    def set_off(self, ctx):
        """Returns while the motion goes on."""
        ctx.on_halt(lambda: self.log.append("halted"))

    def stop(self):
        self.is_stopped = True
        self.log.append("stop")

    def begin_run(self):
        self.is_stopped = False
