def touched(world):
    return "object_é" in world.robot().touched
