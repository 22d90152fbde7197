"""A service call through a tool, beside rclpy's own two ways to make it, with the server in another process.

DDS discovery multicasts, so it runs under tests/gap_ros2/with-ros, which also installs rclpy.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gap
from benchmarks.timing import Row, race, scaled
from gap_core.tools import tool

ROOT = Path(__file__).parents[1]


def rows() -> Iterable[Row]:
    command = [ROOT / "tests/gap_ros2/with-ros", sys.executable, "-m", "benchmarks.ros2", "measure"]
    for workload, seconds in json.loads(subprocess.check_output(command, cwd=ROOT)).items():
        fastest = min(seconds.keys() - {"gap"}, key=seconds.__getitem__)
        yield Row(workload, "µs", scaled(seconds, 1e6), fastest, 1 / 1.25)


def serve() -> None:
    import rclpy
    from std_srvs.srv import SetBool

    def switch(request: Any, response: Any) -> Any:
        response.success = request.data
        return response

    rclpy.init()
    node = rclpy.create_node("server")
    node.create_service(SetBool, "switch", switch)
    rclpy.spin(node)


def measure() -> None:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from std_srvs.srv import SetBool

    def connect(name: str) -> tuple[Any, Any]:
        node, executor = rclpy.create_node(name, start_parameter_services=False), SingleThreadedExecutor()
        executor.add_node(node)
        client = node.create_client(SetBool, "switch")
        client.wait_for_service()
        return client, executor

    def spinning() -> Any:
        future = own_client.call_async(SetBool.Request(data=True))
        own_executor.spin_until_future_complete(future)
        return future.result().success

    @tool(name="local.measure")
    def contest(ctx: gap.NodeContext) -> dict[str, float]:
        contenders = {
            "gap": lambda: ctx.tool("ros2.call_service", service="/switch", request={"data": True})[
                "success"
            ],
            "rclpy spinning": spinning,
            "rclpy with a thread": lambda: client.call(SetBool.Request(data=True)).success,
        }
        return race(contenders, True, 3.0)

    rclpy.init()
    (own_client, own_executor), (client, executor) = connect("spinning"), connect("threaded")
    thread = threading.Thread(target=executor.spin)
    thread.start()
    nodes = {
        "measure": {"type": "tool", "tool": "local.measure"},
        "done": {"type": "end", "status": "success"},
    }
    graph = {"version": 3, "nodes": nodes, "edges": [["START", "measure"], ["measure", "done"]]}
    with tempfile.TemporaryDirectory() as folder:
        results = {
            "A ROS 2 service call": gap.execute(graph, tools=[contest], trace=False),
            "A ROS 2 service call, traced": gap.execute(graph, tools=[contest], trace_dir=folder),
        }
    executor.shutdown()
    thread.join()
    for result in results.values():
        if result.error:
            raise result.error
    print(json.dumps({name: result.outputs["measure"] for name, result in results.items()}))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        with subprocess.Popen([sys.executable, "-m", "benchmarks.ros2", "serve"]) as server:
            try:
                measure()
            finally:
                server.kill()
