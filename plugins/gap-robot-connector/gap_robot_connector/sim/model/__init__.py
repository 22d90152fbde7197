"""Building a scene's MuJoCo model from its description."""
