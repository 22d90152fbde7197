import numpy as np

from gap.types import pose_to_matrix

FR3_LIMITS = np.array([2.62, 9.999, 4999.999])
"""The speed of its slowest joint, and libfranka's acceleration and jerk for every joint."""


def down(x, y, z, yaw=0.0):
    rotation = {"w": 0, "x": np.cos(yaw / 2), "y": np.sin(yaw / 2), "z": 0}
    return {"position": {"x": x, "y": y, "z": z}, "rotation": rotation}


def position_of(sim, body):
    return sim.arm.episode.data.body(body).xpos.copy()


def fingertips(sim):
    """Where the physics has them, whatever the tools say."""
    return sim.arm.episode.data.site("arm/fingertips").xpos.copy()


def pick_up(sim, body="object_0"):
    x, y, z = position_of(sim, body)
    sim.go_to_pose(down(x, y, z), z_approach=0.1)
    sim.close_gripper()
    sim.go_to_pose(down(x, y, 0.2))


def put(sim, body, position):
    sim.arm.episode.data.joint(sim.arm.episode.model.body(body).jntadr[0]).qpos[:3] = position


def after_each_tick(sim, action):
    tick = sim.arm.tick

    def tick_and_act():
        tick()
        action()

    sim.arm.tick = tick_and_act


def world_points(frame):
    rows, columns = np.indices(frame["depth"].shape)
    rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(frame["intrinsics"]).T
    pose = pose_to_matrix(frame["pose"])
    return rays * frame["depth"][..., None] @ pose[:3, :3].T + pose[:3, 3]


def peaks_of(commanded):
    """The greatest speed, acceleration and jerk of any joint, from its position in each millisecond."""
    return np.array([np.abs(np.diff(commanded, order, axis=0)).max() * 1000**order for order in (1, 2, 3)])


def reversal_of(commanded):
    """The furthest that any joint goes past where it ends, or behind where it began."""
    return (np.ptp(commanded, axis=0) - np.abs(commanded[-1] - commanded[0])).max()
