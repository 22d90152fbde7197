from gap.runtime.verify import Checkpoint, World


def in_the_bin(world: World) -> bool:
    box = world.body("object_0")
    return box.is_in("bin") and not box.is_grasped()


CHECKPOINTS = [Checkpoint("in_the_bin", "let_go", in_the_bin, "The box is in the bin, and out of the hand.")]
