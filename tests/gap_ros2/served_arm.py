"""gap's simulator in real time, behind the interfaces of ros2_control and of a camera driver.

Its arguments are a scene and a seed. Each line of its input is a fault to have, or `well`, `reset` or `judge`.
"""

import queue
import sys
import threading
import time

import numpy as np
import rclpy
from control_msgs.action import FollowJointTrajectory, GripperCommand
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, JointState

import gap
from gap_robot_connector.arm import TICK_S
from tests.gap_ros2.processes import require_isolation, tell

FINGER = "finger_joint"
STALL_TICKS = 10
faults = set()


class Controller:
    """One goal at a time, which `update` advances at each tick."""

    def __init__(self, node, arm, name):
        self.arm, self.name, self.handle, self.endings = arm, name, None, {}
        callbacks = {
            "handle_accepted_callback": self._begin,
            "cancel_callback": lambda _: CancelResponse.ACCEPT,
        }
        ActionServer(node, self.action, name, self._result, goal_callback=self._judge, **callbacks)

    def tick(self):
        if self.handle and self.handle.is_cancel_requested:
            self.hold()
            self.end("canceled")
        elif self.handle:
            self.ticks += 1
            self.update(self.handle.request)

    def end(self, how, **result):
        handle, self.handle = self.handle, None
        self.endings[id(handle)] = how, self.action.Result(**result)
        tell(f"{self.name} {how}")
        handle.execute()

    def is_valid(self, goal):
        return True

    def _judge(self, goal):
        return (
            GoalResponse.ACCEPT if "inactive" not in faults and self.is_valid(goal) else GoalResponse.REJECT
        )

    def _begin(self, handle):
        if self.handle:
            self.end("abort")
        self.handle, self.ticks = handle, 0
        self.begin(handle.request)
        tell(f"{self.name} begun")

    def _result(self, handle):
        how, result = self.endings.pop(id(handle))
        getattr(handle, how)()
        return result


class Trajectories(Controller):
    action = FollowJointTrajectory

    def is_valid(self, goal):
        """As joint_trajectory_controller checks one."""
        names, points = goal.trajectory.joint_names, goal.trajectory.points
        return (
            sorted(names) == sorted(self.arm.kinematics.joint_names)
            and all(len(each.positions) == len(each.velocities) == len(names) for each in points)
            and (np.diff(times_of(points)) > 0).all()
            and not any(points[-1].velocities)
        )

    def begin(self, goal):
        names, points = goal.trajectory.joint_names, goal.trajectory.points
        order = [names.index(each) for each in self.arm.kinematics.joint_names]
        self.times_s, self.columns = (
            times_of(points),
            np.transpose([each.positions for each in points])[order],
        )

    def update(self, goal):
        desired = np.array([np.interp(self.ticks * TICK_S, self.times_s, each) for each in self.columns])
        if "blocked" not in faults:
            self.arm.follow(desired[None])
        if self.ticks == 25:
            tell("under way")
        if "tolerance" in faults:
            self.hold()
            self.end("abort", error_code=-4, error_string="Aborted due to path tolerance violation")
        elif self.ticks * TICK_S >= self.times_s[-1]:
            self.end("succeed")
        elif self.ticks % 2:
            feedback = self.action.Feedback(joint_names=self.arm.kinematics.joint_names[::-1])
            if "bare feedback" not in faults:
                feedback.desired.positions = desired[::-1].tolist()
                feedback.actual.positions = self.arm.joints()[::-1].tolist()
            self.handle.publish_feedback(feedback)

    def hold(self):
        self.arm.follow(self.arm.joints()[None])


class Gripper(Controller):
    action = GripperCommand

    def begin(self, goal):
        self.goal, self.openings = self.arm.description.gripper.fraction(goal.command.position), []
        self.arm.grip(self.goal)

    def update(self, goal):
        self.openings.append(self.arm.gripper_fraction())
        if abs(self.openings[-1] - self.goal) < 0.01:
            self.end("succeed", reached_goal=True)
        elif self.ticks > STALL_TICKS and np.ptp(self.openings[-STALL_TICKS:]) < 0.005:
            self.end("abort", stalled=True)  # As ros2_control does by default.

    def hold(self):
        self.arm.grip(self.arm.gripper_fraction())


def times_of(points):
    return [each.time_from_start.sec + each.time_from_start.nanosec / 1e9 for each in points]


def publish_states(node, publisher, arm):
    """In two messages, and not in the model's order."""
    finger = np.interp(arm.gripper_fraction(), (0, 1), arm.description.gripper.positions)
    parts = [(arm.kinematics.joint_names[::-1], arm.joints()[::-1]), ([FINGER], [finger])]
    if "second publisher" in faults:
        parts.append((arm.kinematics.joint_names, arm.joints() + 0.5))
    for names, positions in parts:
        state = JointState(name=names, position=list(map(float, positions)))
        state.header.stamp = node.get_clock().now().to_msg()
        state.header.stamp.sec -= 60 * ("slow clock" in faults)
        publisher.publish(state)


def film(node, arm, is_busy):
    """Rendering is slow, so it waits for the arm to be idle, and repeats the frames of a scene that is still."""
    publishers, shown = {}, np.inf
    while True:
        time.sleep(0.1)
        if is_busy():
            continue
        stamp, (tick, qpos) = node.get_clock().now().to_msg(), arm.episode.snapshot()
        if np.abs(qpos - shown).max() > 1e-4:
            frames, shown = arm.episode.frames(tick, qpos), qpos
        for frame in frames:
            for topic, message in messages_of(frame).items():
                if topic not in publishers:
                    publishers[topic] = node.create_publisher(type(message), topic, qos_profile_sensor_data)
                message.header.stamp = stamp
                publishers[topic].publish(message)


def messages_of(frame):
    (height, width), k = frame["depth"].shape, frame["intrinsics"]

    def image(pixels, encoding):
        message = Image(height=height, width=width, encoding=encoding, step=pixels.nbytes // height)
        message.data.frombytes(pixels.tobytes())
        return message

    info = CameraInfo(height=height, width=width, k=k.ravel(), p=np.c_[k, np.zeros(3)].ravel())
    messages = {"color": image(frame["rgb"], "rgb8"), "depth": image(frame["depth"], "32FC1"), "info": info}
    return {f"{frame['name']}/{name}": message for name, message in messages.items()}


def serve(sim):
    arm, node, executor = sim.arm, rclpy.create_node("arm"), SingleThreadedExecutor()
    controllers = Trajectories(node, arm, "follow"), Gripper(node, arm, "grip")
    states, orders = node.create_publisher(JointState, "joint_states", 10), queue.SimpleQueue()

    def tick():
        while not orders.empty():
            if (order := orders.get()) == "judge":
                tell(
                    "judged",
                    joints=arm.joints().tolist(),
                    bin=arm.episode.data.body("bin").xpos.tolist(),
                    **sim.check_success(),
                )
                continue
            faults.clear() if order in ("well", "reset") else faults.add(order)
            if order == "reset":
                for controller in filter(lambda each: each.handle, controllers):
                    controller.end("abort")
                sim.reset()
            tell(order)
        if "hung" not in faults:
            for controller in controllers:
                controller.tick()
        arm.tick()
        if "no states" not in faults:
            publish_states(node, states, arm)

    node.create_timer(TICK_S, tick)
    executor.add_node(node)
    threading.Thread(target=executor.spin, daemon=True).start()
    camera = rclpy.create_node("camera"), arm, lambda: controllers[0].handle
    threading.Thread(target=film, args=camera, daemon=True).start()
    tell("ready")
    for line in sys.stdin:
        orders.put(line.strip())


if __name__ == "__main__":
    require_isolation()
    rclpy.init()
    serve(gap.connector.sim(sys.argv[1], seed=int(sys.argv[2])))
