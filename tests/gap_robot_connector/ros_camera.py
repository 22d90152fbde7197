"""A ROS 2 camera as rmw_zenoh shows one, on a port of our own on 127.0.0.1, with no scouting."""

import json
import socket
import struct
import threading
import time
from contextlib import contextmanager

import numpy as np
import zenoh
from rosbags.typesys import Stores, get_typestore

from gap_messages.zenoh_link import zenoh_config

STORE = get_typestore(Stores.LATEST)
K = np.array([[50.0, 0, 3.5], [0, 51, 2.5], [0, 0, 1]])
CAMERA = {
    "name": "wrist",
    "rgb": "/wrist/color",
    "depth": "/wrist/depth",
    "camera_info": "/wrist/info",
    "pose": {"position": {"x": 0.05, "y": 0, "z": 0}, "rotation": {"w": 1, "x": 0, "y": 0, "z": 0}},
    "relative_to": "hand",
}


def message(name, **fields):
    header = STORE.types["std_msgs/msg/Header"](STORE.types["builtin_interfaces/msg/Time"](0, 0), "optical")
    value = STORE.types[f"sensor_msgs/msg/{name}"](header=header, **fields)
    return name, bytes(STORE.serialize_cdr(value, value.__msgtype__))


def image(pixels, encoding):
    height, width = pixels.shape[:2]
    data = pixels.view(np.uint8).ravel()
    return message(
        "Image",
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=0,
        step=len(data) // height,
        data=data,
    )


def info(k=K, distortion=0.0, width=8, p=K):
    roi = STORE.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    matrices = {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.c_[p, np.zeros(3)].ravel()}
    lens = {"distortion_model": "plumb_bob", "d": np.full(5, distortion)}
    return message("CameraInfo", height=6, width=width, binning_x=0, binning_y=0, roi=roi, **lens, **matrices)


@contextmanager
def publishing(clock_error_s=0.0, latency_s=0.0, **changes):
    """Gives the endpoint, and by topic the messages, or functions that give one or None. They are sent again and again."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        endpoint = f"tcp/127.0.0.1:{held.getsockname()[1]}"
    config = zenoh_config([endpoint])
    for key, value in {"mode": "router", "connect/endpoints": [], "listen/endpoints": [endpoint]}.items():
        config.insert_json5(key, json.dumps(value))
    topics = {
        "info": info(),
        "color": image(np.full((6, 8, 3), (10, 20, 30), np.uint8), "bgr8"),
        "depth": image(np.full((6, 8), 750, np.uint16), "16UC1"),
        **changes,
    }
    finished = threading.Event()

    def publish():
        while not finished.wait(0.02):
            taken = {topic: each() if callable(each) else each for topic, each in list(topics.items())}
            stamp = struct.pack("<iI", *divmod(time.time_ns() + int(clock_error_s * 1e9), 10**9))
            finished.wait(latency_s)
            for topic in filter(taken.get, taken):
                name, payload = taken[topic]
                key = f"0/wrist/{topic}/sensor_msgs::msg::dds_::{name}_/RIHS01_00"
                session.put(key, payload[:4] + stamp + payload[12:])

    with zenoh.open(config) as session:
        thread = threading.Thread(target=publish)
        thread.start()
        try:
            yield endpoint, topics
        finally:
            finished.set()
            thread.join()
