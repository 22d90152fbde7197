"""franky-sim, which also writes the truth after each step into a file: time, joints, commanded joints, hand width.

The first row has the step, and then a force on the fingertips, which the tests write.
"""

import select
import socket
import sys
import time
from collections import deque

import mujoco
import numpy as np
from franky_sim import SimulationServer
from franky_sim.franka_gripper_protocol import GripperCommandStatus
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.franka_server import BaseCommand
from franky_sim.mujoco_simulator import MujocoSimulator

# It opens a UDP port on every interface.
assert [name for _, name in socket.if_nameindex()] == ["lo"]
commands, reported_at = deque(maxlen=3), 0
plain_stop, plain_send_state = FrankaGripperServer.stop, FrankaGripperServer.send_state


def stop(self, *request):
    """franky-sim never answers the command that a stop ends, so the client's thread would wait for ever."""
    if self._pending_command_id is not None:
        pending = (self._pending_tcp_socket, self._pending_command_type, self._pending_command_id)
        BaseCommand.send_response(
            *pending, GripperCommandStatus.kAborted, command_type_struct="H", status_type_struct="H"
        )
    plain_stop(self, *request)


def send_state(self):
    """A real hand reports ten times a second. A busy machine slows the steps, and libfranka waits only 1 s."""
    global reported_at
    if step % 100 == 0 or time.monotonic() - reported_at > 0.3:
        reported_at = time.monotonic()
        plain_send_state(self)


def state_bytes(self):
    """Report the differences of the commands, as a robot does, since franky begins each motion from them.

    franky-sim smooths the commanded velocity over 20 ms, and gives the measured acceleration as the commanded.
    """
    state = self.robot_state
    if not commands:
        commands.extend([np.array(state.q_d)] * 3)
    commands.append(np.array(state.q_d))
    velocities = np.diff(commands, axis=0) * 1000
    if not self.current_motion_id:
        commands.clear()
    state = state.replace(dq_d=velocities[1], ddq_d=(velocities[1] - velocities[0]) * 1000)
    return state.replace(**felt(state)).pack_state()


def felt(state):
    """Push the fingertips, and give what libfranka's documentation says that a robot then reports.

    franky-sim reports no wrench, and gives the motors' torques as the external ones.
    """
    model, data, force = simulator.model, simulator.data, np.array(log[0, 1:4])
    hand, pose = data.body("robot0_hand"), np.reshape(state.O_T_EE, (4, 4), order="F")
    hand.xfrc_applied = [*force, *np.cross(pose[:3, 3] - hand.xipos, force)]
    torques = np.zeros(model.nv)
    mujoco.mj_applyFT(model, data, force, np.zeros(3), pose[:3, 3].copy(), hand.id, torques)
    return {"K_F_ext_hat_K": (*-force @ pose[:3, :3], 0, 0, 0), "tau_ext_hat_filtered": -torques[:7]}


def wait_for_command(server):
    """A real-time kernel answers every state in time. Here the simulation waits for the answer instead."""
    if server.current_motion_id:
        select.select([server._FrankaServer__udp_socket], [], [], 0.1)


FrankaGripperServer.stop, FrankaGripperServer.send_state = stop, send_state
FrankaRobotServer._get_state_bytes = state_bytes

log = np.memmap(sys.argv[1], np.float64, "r+").reshape(-1, 16)
with MujocoSimulator() as simulator:
    robot = simulator.add_robot()
    with SimulationServer(simulator, ["127.0.0.1"]) as server:
        print("ready", flush=True)
        for step in range(1, len(log)):
            wait_for_command(*server.robot_servers)
            server.run_once()
            log[step] = (step / 1000, *robot.state.q, *robot.state.q_d, robot.hand_width)
            log[0, 0] = step
