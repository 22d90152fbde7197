"""The tasks of LIBERO and LIBERO-PRO, with gap's robot.* and sim.* tools."""
