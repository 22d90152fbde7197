from typing import Any

from gap.runtime.verify import Checkpoint


def in_the_bin(world: Any, outputs: dict[str, Any]) -> bool:
    objects = [world.body(name) for name in world.body_names() if name.startswith("object_")]
    left = [body for body in objects if body.is_grasped() or not body.is_in("bin")]
    return bool(len(left) < outputs["left_before"])


CHECKPOINTS = [
    Checkpoint(
        name="in_the_bin",
        subgraph="place",
        predicate=in_the_bin,
        rationale="The carried object lies in the bin, so that fewer are left than the cameras saw before.",
        exits=["placed"],
    )
]
