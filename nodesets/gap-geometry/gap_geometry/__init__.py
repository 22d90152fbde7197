"""The geometry.* tools of gap: point clouds, boxes, grasps and drops."""
