"""A scene as it runs: its physics, servos and force sensors."""
