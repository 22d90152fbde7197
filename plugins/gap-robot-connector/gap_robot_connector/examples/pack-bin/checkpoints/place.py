from typing import Any

from gap.runtime.verify import Checkpoint, World


def in_the_bin(world: World, outputs: dict[str, Any]) -> bool:
    bodies = [world.body(name) for name in world.body_names()]
    # Any container counts, as a scene file may give its bin another name.
    packed = [body for body in bodies if any(map(body.is_in, bodies)) and not body.is_grasped()]
    left = [body for body in bodies if body.name.startswith("object_") and body not in packed]
    return bool(packed and len(left) < outputs["left_before"])


CHECKPOINTS = [
    Checkpoint(
        name="in_the_bin",
        subgraph="place",
        predicate=in_the_bin,
        rationale="The carried object lies in the bin, so that fewer are left than the cameras saw before.",
        exits=["placed"],
    )
]
