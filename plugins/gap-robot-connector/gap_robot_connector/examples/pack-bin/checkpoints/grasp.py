from gap.runtime.verify import Checkpoint

CHECKPOINTS = [
    Checkpoint(
        name="held",
        subgraph="grasp",
        predicate=lambda world: world.held_body() is not None and not world.held_body().is_on("table"),
        rationale="Both fingers touch an object, and it is off the table.",
        exits=["held"],
    )
]
