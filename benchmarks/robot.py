"""The geometry tools on full frames, the simulator's cameras, and planning and making motions."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

import gap
from benchmarks.timing import Row, peak_bytes, race, scaled
from gap_core.errors import BadInput, PlanningFailed
from gap_export.export import export
from gap_geometry import tools as geometry
from gap_robot_connector.sim.connector import SimConnector
from gap_robot_connector.sim.description import CameraDescription

Work = Callable[[], bool]
"""It returns whether its answer was right."""

CROWDED_SEED = 60
SIZES = ((320, 240), (640, 480), (1280, 720))


def down(x: float, y: float, z: float) -> Any:
    return {"position": {"x": x, "y": y, "z": z}, "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0}}


VIEW = down(0.44, -0.05, 0.38)


def rows() -> Iterator[Row]:
    try:  # First, as MuJoCo chooses its GL on being imported.
        yield from _camera_rows("gl")
        yield _facets_row()
    except BadInput as refusal:
        print(f"The rows for GL are left out. {refusal}", file=sys.stderr)
    yield from _camera_rows("rays")
    yield from _geometry_rows()
    yield from _motion_rows()
    yield from _step_rows()
    yield from _command_rows()


def _ms(workload: str, work: Work) -> Row:
    return Row(workload, "ms", scaled(race({"gap": work}, True, 0.25), 1e3))


def _looking(renderer: str, width: int, height: int) -> SimConnector:
    """The demo's view of a crowded table, with both cameras at this size."""
    sim = SimConnector("tabletop", renderer=renderer)
    cameras = tuple(CameraDescription(name, width, height) for name in ("scene", "wrist"))
    sim.arm.assembly.description = attrs.evolve(sim.arm.description, cameras=cameras)
    sim.reset(CROWDED_SEED)
    sim.go_to_pose(VIEW)
    return sim


def _sees_the_table(sim: SimConnector) -> bool:
    return all(np.median(each["depth"][::16, ::16]) > 0.3 for each in sim.get_observation()["cameras"])


def _camera_rows(renderer: str) -> Iterator[Row]:
    for width, height in SIZES:
        with _looking(renderer, width, height) as sim:
            yield _ms(
                f"Both cameras at {width}x{height}, `--renderer {renderer}`", partial(_sees_the_table, sim)
            )


def _facets_row() -> Row:
    with _looking("gl", 640, 480) as gl, _looking("rays", 640, 480) as rays:
        drawn, cast = (
            np.array([each["depth"] for each in sim.get_observation()["cameras"]]) for sim in (gl, rays)
        )
    off_mm = 1e3 * np.percentile(np.abs(drawn - cast), 99)
    return Row("GL's depth beside the rays': the 99th percentile of the difference", "mm", {"gap": off_mm})


def _on_frame(frame: Any, eps: float) -> dict[str, Work]:
    depth, lens, pose = frame["depth"], frame["intrinsics"], frame["pose"]
    mask, measured = np.full(depth.shape, 255, np.uint8), np.count_nonzero(depth)
    cloud = geometry.mask_to_world_points(mask, depth, lens, pose)["points"]
    top = cloud["points"][:, 2].max()

    def keeps_most(result: Any) -> bool:
        return len(result["points"]["points"]) > 0.9 * measured

    def stands_on_the_table(result: Any) -> bool:
        return bool(0.03 < result["obb"]["center"]["z"] + result["obb"]["extent"]["z"] <= top + 1e-6)

    return {
        "depth_to_point_cloud": lambda: keeps_most(geometry.depth_to_point_cloud(depth, lens)),
        "mask_to_world_points": lambda: keeps_most(geometry.mask_to_world_points(mask, depth, lens, pose)),
        "points_above_table": lambda: (
            abs(geometry.points_above_table([frame], [0.01, 0.2])["table_z"]) < 0.002
        ),
        "transform_points": lambda: keeps_most(geometry.transform_points(cloud, pose)),
        "filter_noise": lambda: keeps_most(geometry.filter_noise(cloud, eps)),
        "compute_obb": lambda: stands_on_the_table(geometry.compute_obb(cloud)),
        "filter_and_compute_obb": lambda: stands_on_the_table(geometry.filter_and_compute_obb(cloud, eps)),
    }


def _geometry_rows() -> Iterator[Row]:
    with _looking("rays", 640, 480) as large, _looking("rays", 202, 152) as small:
        (scene, wrist), tenth = large.get_observation()["cameras"], small.get_observation()["cameras"][0]
    # The small frame's points lie further apart, so its eps grows to match.
    frames = {"gap": _on_frame(scene, 0.005), "the wrist's": _on_frame(wrist, 0.005)}
    frames["a tenth of the pixels"] = usual = _on_frame(tenth, 0.005 * 10**0.5)
    for name in usual:
        seconds = race({view: works[name] for view, works in frames.items()}, True, 0.25)
        growth = {
            "time": seconds["gap"] / seconds.pop("a tenth of the pixels"),
            "memory": peak_bytes(frames["gap"][name]) / peak_bytes(usual[name]),
        }
        workload = f"`geometry.{name}`, the scene camera at 640x480"
        yield Row(workload, "ms", scaled(seconds, 1e3), growth=growth)
    yield _ms(
        "`geometry.filter_noise` at its worst, with an `eps` for which all is noise",
        _on_frame(scene, 0.001)["filter_noise"],
    )

    box = geometry.compute_obb(geometry.points_above_table([wrist], [0.01, 0.2])["points"])["obb"]
    small_tools = {
        "pixel_to_world_point": (320, 240, scene["depth"], scene["intrinsics"], scene["pose"]),
        "top_down_grasp_from_obb": (box,),
        "top_down_grasp_candidates": (box,),
        "compute_drop_position": (box,),
        "compute_xy_distance": (box["center"], box["extent"]),
        "iou": ([0, 0, 2, 2], [1, 1, 3, 3]),
    }
    calls = {name: lambda n=name: bool(getattr(geometry, n)(*small_tools[n])) for name in small_tools}
    slowest = max(race(calls, True, 0.05).values())
    yield Row("The slowest of the six other geometry tools", "µs", {"gap": slowest * 1e6})


def _motion_rows() -> Iterator[Row]:
    with SimConnector("tabletop", CROWDED_SEED) as sim:

        def there_and_back() -> bool:
            states = [sim.go_to_pose(down(0.5, y, 0.3)) for y in (-0.15, 0.15)]
            return abs(states[-1]["ee_pose"]["position"]["y"] - 0.15) < 0.003

        def out_of_reach() -> bool:
            try:
                sim.solve_ik(down(2, 0, 0.25))
            except PlanningFailed:
                return True
            return False

        def through(count: int) -> bool:
            home = sim.arm.home
            sweep = home + np.sin(np.linspace(0, np.pi, count))[:, None] * 0.3
            state = sim.execute_trajectory({"waypoints": [{"positions": row} for row in sweep]})
            return np.allclose(state["joint_state"]["positions"], home, atol=0.005)

        yield _ms("`sim.step`, with both cameras at 320x240", lambda: not sim.step()["terminated"])
        yield _ms("`robot.solve_ik`", lambda: sim.solve_ik(down(0.5, 0.2, 0.25))["success"])
        yield _ms("`robot.solve_ik`, out of reach", out_of_reach)
        yield _ms("`robot.go_to_pose` 0.3 m and back, simulated", there_and_back)
        seconds = race({"gap": partial(through, 1000), "100 waypoints": partial(through, 100)}, True, 0.25)
        yield Row("`robot.execute_trajectory` of 1,000 waypoints, simulated", "ms", scaled(seconds, 1e3))
    yield _ms(
        "Opening the tabletop simulator, once imported",
        lambda: SimConnector().get_gripper()["position"] > 0.9,
    )


def _step_rows() -> Iterator[Row]:
    steps = 1000
    wait = {"type": "tool", "tool": "robot.close_gripper", "inputs": {"settle_steps": steps}}
    nodes = {"wait": wait, "done": {"type": "end", "status": "success"}}
    graph = {"version": 3, "nodes": nodes, "edges": [["START", "wait"], ["wait", "done"]]}
    with SimConnector() as sim, tempfile.TemporaryDirectory() as folder:
        runs = {
            "gap": lambda: gap.execute(graph, sim, trace_dir=folder).success,
            "untraced": lambda: gap.execute(graph, sim, trace=False).success,
        }
        yield Row("A simulated control step, traced", "µs", scaled(race(runs, True), 1e6 / steps))

        def exported() -> int:
            return export(folder, f"{folder}/run.mcap", force=True).topics["/joint_states"].messages

        yield Row(
            "`gap export`, each control step", "µs", scaled(race({"gap": exported}, steps), 1e6 / steps)
        )


def _command_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def demo(*flags: str) -> bool:
            command = [sys.executable, "-m", "gap", "demo", *flags]
            return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

        assert demo("--record", "run.mcap")
        for flags in (), ("--replay", "run.mcap"):
            seconds = race({"gap": partial(demo, *flags)}, True, 0)
            yield Row(f"A whole `{' '.join(('gap demo', *flags))}` process", "s", seconds)
