"""The robot.* and sim.* tools of gap, on MuJoCo or a real arm."""
