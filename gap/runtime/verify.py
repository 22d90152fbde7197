"""Checkpoints, and the snapshot of the world that they read."""

from gap._optional import importing

with importing("checkpoints"):
    from gap_checkpoints.checkpoint import Checkpoint, CheckpointResult
    from gap_checkpoints.world import Body, Robot, World

__all__ = ["Body", "Checkpoint", "CheckpointResult", "Robot", "World"]
