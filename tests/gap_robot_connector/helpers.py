import numpy as np

from gap_core.types import pose_to_matrix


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
