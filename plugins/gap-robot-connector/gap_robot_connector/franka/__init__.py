"""A real Franka, through franky. Nothing here has been run on hardware."""
