"""ROS 2, on the user's own rclpy. Every module imports without it, so that a replay needs none."""


class RosFault(Exception):
    """Something in ROS is absent, silent or refusing. The text says which, and what to do."""
