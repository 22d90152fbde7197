"""Skills for any arm with a parallel gripper and depth cameras."""
