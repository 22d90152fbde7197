"""franky-sim, which also writes the truth after each step into a file: time, joints, commanded joints, hand width."""

import socket
import sys

import numpy as np
from franky_sim import SimulationServer
from franky_sim.franka_gripper_protocol import GripperCommandStatus
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_server import BaseCommand
from franky_sim.mujoco_simulator import MujocoSimulator

# It opens a UDP port on every interface.
assert [name for _, name in socket.if_nameindex()] == ["lo"]
plain_stop = FrankaGripperServer.stop


def stop(self, *request):
    """franky-sim never answers the command that a stop ends, so the client's thread would wait for ever."""
    if self._pending_command_id is not None:
        pending = (self._pending_tcp_socket, self._pending_command_type, self._pending_command_id)
        BaseCommand.send_response(
            *pending, GripperCommandStatus.kAborted, command_type_struct="H", status_type_struct="H"
        )
    plain_stop(self, *request)


FrankaGripperServer.stop = stop

log = np.memmap(sys.argv[1], np.float64, "r+").reshape(-1, 16)
with MujocoSimulator() as simulator:
    robot = simulator.add_robot()
    with SimulationServer(simulator, ["127.0.0.1"]) as server:
        print("ready", flush=True)
        for step in range(1, len(log)):
            server.run_once()
            log[step] = (step / 1000, *robot.state.q, *robot.state.q_d, robot.hand_width)
            log[0, 0] = step
