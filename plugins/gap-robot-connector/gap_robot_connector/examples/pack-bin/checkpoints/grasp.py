from gap.runtime.verify import Checkpoint, World


def held(world: World) -> bool:
    body = world.held_body()
    return body is not None and not any(body.is_on(other) for other in world.body_names())


CHECKPOINTS = [
    Checkpoint(
        name="held",
        subgraph="grasp",
        predicate=held,
        rationale="Both fingers touch an object, and it is off the table.",
        exits=["held"],
    )
]
