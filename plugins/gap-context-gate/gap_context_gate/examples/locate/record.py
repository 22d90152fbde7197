"""Record a simulated wrist camera as it circles over the table: `python record.py recording.mcap`.

The file holds ROS 2 messages. As on a real robot, the frames start before the calibration does.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

import gap
from gap.types import CameraFrame

SEED = 3
FRAMES = 8
CALIBRATED_AT_FRAME = 3
START_NS, PERIOD_NS = 1_800_000_000 * 10**9, 500_000_000
POINTING_DOWN = {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}

ROS = get_typestore(Stores.ROS2_HUMBLE)


def record(path: Path, seed: int = SEED) -> None:
    with gap.connector.sim("tabletop", seed=seed) as sim, path.open("wb") as file:
        robot: Any = sim
        writer, channels = Writer(file), {}
        writer.start(profile="ros2")
        for index in range(FRAMES):
            angle = 2 * np.pi * index / FRAMES
            position = {"x": 0.45 + 0.04 * np.cos(angle), "y": -0.11 + 0.04 * np.sin(angle), "z": 0.4}
            robot.go_to_pose({"position": position, "rotation": POINTING_DOWN})
            frame = next(each for each in robot.get_observation()["cameras"] if each["name"] == "wrist")
            time_ns = START_NS + index * PERIOD_NS
            messages = messages_of(frame, time_ns)
            if index != CALIBRATED_AT_FRAME:
                del messages["/wrist/camera_info"]
            for topic, message in messages.items():
                kind = message.__msgtype__
                if topic not in channels:
                    definition = ROS.generate_msgdef(kind, ros_version=2)[0].encode()
                    schema = writer.register_schema(kind, "ros2msg", definition)
                    channels[topic] = writer.register_channel(topic, "cdr", schema)
                writer.add_message(channels[topic], time_ns, bytes(ROS.serialize_cdr(message, kind)), time_ns)
        writer.finish()  # type: ignore[no-untyped-call]


def messages_of(frame: CameraFrame, time_ns: int) -> dict[str, Any]:
    def make(kind: str, *fields: Any, **named: Any) -> Any:
        return ROS.types[kind.replace("/", "/msg/")](*fields, **named)

    def image(pixels: Any, encoding: str) -> Any:
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        return make("sensor_msgs/Image", header, height, width, encoding, 0, data.size // height, data)

    stamp = make("builtin_interfaces/Time", *divmod(time_ns, 10**9))
    header, (height, width) = make("std_msgs/Header", stamp, "wrist"), frame["depth"].shape
    k = frame["intrinsics"]
    lens = "plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    position = make("geometry_msgs/Point", **frame["pose"]["position"])
    rotation = make("geometry_msgs/Quaternion", **frame["pose"]["rotation"])
    pose = make("geometry_msgs/Pose", position, rotation)
    return {
        "/wrist/depth": image(frame["depth"], "32FC1"),
        "/wrist/rgb": image(frame["rgb"], "rgb8"),
        "/wrist/pose": make("geometry_msgs/PoseStamped", make("std_msgs/Header", stamp, "world"), pose),
        "/wrist/camera_info": make("sensor_msgs/CameraInfo", header, height, width, *lens, 0, 0, whole),
    }


if __name__ == "__main__":
    record(Path(sys.argv[1]))
