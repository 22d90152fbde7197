from gap.runtime.verify import Checkpoint, World


def on_the_shelf(world: World) -> bool:
    can = world.body("can")
    return can.is_in("lower_shelf") and not can.is_grasped()


def touched_only_the_can(world: World) -> bool:
    return set(world.robot().touched) == {"can"}


CHECKPOINTS = [
    Checkpoint("on_the_shelf", "let_go", on_the_shelf, "The can is on the lower shelf, and out of the hand."),
    Checkpoint("touched_only_the_can", "let_go", touched_only_the_can, "The arm has hit nothing on its way."),
]
