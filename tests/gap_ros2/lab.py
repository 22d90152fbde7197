"""Services, an action and topics in plain rclpy, under the namespace that is its argument."""

import sys
import threading
import time

import rclpy
from geometry_msgs.msg import PoseStamped, TransformStamped
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Int32, String
from std_srvs.srv import SetBool, Trigger
from test_msgs.action import Fibonacci
from test_msgs.srv import Arrays
from tf2_msgs.msg import TFMessage

from tests.gap_ros2.processes import require_isolation, tell

REJECT, ABORT, UNTIL_CANCELLED, DEAF, SLOW_TO_ACCEPT = -1, 13, 100, 101, 102
LATCHED = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def switch(request, response):
    tell("switched")
    response.success, response.message = request.data, "é"
    return response


def echo(request, response):
    for name in request.get_fields_and_field_types():
        setattr(response, name, getattr(request, name))
    return response


def hang(request, response):
    time.sleep(2)
    return response


def judge(goal):
    if goal.order == SLOW_TO_ACCEPT:
        tell("asked")
        time.sleep(0.5)
    return GoalResponse.REJECT if goal.order == REJECT else GoalResponse.ACCEPT


def count(handle):
    order = handle.request.order
    tell("started")
    if order >= UNTIL_CANCELLED:
        while order == DEAF or not handle.is_cancel_requested:
            time.sleep(0.01)
        time.sleep(0.3)
        tell("cancelled")
        handle.canceled()
        return Fibonacci.Result()
    for length in range(1, min(order, 3) + 1):
        handle.publish_feedback(Fibonacci.Feedback(sequence=list(range(length))))
        time.sleep(0.1)
    handle.abort() if order == ABORT else handle.succeed()
    return Fibonacci.Result(sequence=list(range(order)))


def link(parent, child, x, stamp=None):
    transform = TransformStamped(child_frame_id=child)
    transform.header.frame_id, transform.transform.translation.x = parent, x
    transform.header.stamp = stamp or transform.header.stamp
    return TFMessage(transforms=[transform])


def serve(node):
    group = ReentrantCallbackGroup()
    for kind, name, answer in [(SetBool, "switch", switch), (Arrays, "echo", echo), (Trigger, "hang", hang)]:
        node.create_service(kind, name, answer, callback_group=group)
    callbacks = {"goal_callback": judge, "cancel_callback": lambda _: CancelResponse.ACCEPT}
    ActionServer(node, Fibonacci, "count", count, callback_group=group, **callbacks)
    node.create_subscription(PoseStamped, "target", lambda got: tell("target", z=got.pose.orientation.z), 10)
    node.create_subscription(String, "mode", lambda got: tell("mode", data=got.data), LATCHED)


def publish(node):
    """The hand moves along x at 1 m/s, and each image is stamped between two of its transforms."""
    gain = node.create_publisher(Int32, "gain", LATCHED)
    for value in (1, 2, 3):
        gain.publish(Int32(data=value))
    node.create_publisher(Int32, "gain", qos_profile_sensor_data)  # It is silent, and offers less.
    node.create_publisher(Int32, "silent", 10)
    for parent, child in [("hand", "mount"), ("mount", "optical")]:
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(link(parent, child, 0.25))
    tf, images = (
        node.create_publisher(TFMessage, "/tf", 100),
        node.create_publisher(Image, "depth", qos_profile_sensor_data),
    )
    while True:
        stamp = node.get_clock().now().to_msg()
        tf.publish(link("base", "hand", stamp.sec - 1.7e9 + stamp.nanosec / 1e9, stamp))
        time.sleep(0.02)
        image = Image(height=1, width=1, encoding="16UC1", step=2, data=(1500).to_bytes(2, "little"))
        image.header.stamp = node.get_clock().now().to_msg()
        images.publish(image)
        time.sleep(0.02)


if __name__ == "__main__":
    require_isolation()
    rclpy.init()
    node, executor = rclpy.create_node("lab", namespace=sys.argv[1]), MultiThreadedExecutor(6)
    serve(node)
    if sys.argv[1] == "/":
        threading.Thread(target=publish, args=[node], daemon=True).start()
    executor.add_node(node)
    threading.Thread(target=executor.spin, daemon=True).start()
    tell("ready")
    sys.stdin.readline()
    for server in node.waitables:  # It leaves the graph, with its goals unfinished.
        server.destroy()
    time.sleep(600)
