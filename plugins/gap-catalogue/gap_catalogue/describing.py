"""Turning a match into the instance that a workflow gets."""

import numpy as np
from numpy.typing import NDArray

from gap_catalogue.instances import FoundPart, Instance
from gap_catalogue.kernels import NORMAL, POINT
from gap_catalogue.search import Match
from gap_catalogue.views import moved
from gap_core.types import Vec3, matrix_to_pose


def instance_of(name: str, match: Match) -> Instance:
    item, pose = match.template.item, match.pose
    shape = moved(match.surface[:, POINT], pose).astype(np.float32)
    normals = (match.surface[:, NORMAL] @ pose[:3, :3].T).astype(np.float32)
    parts: dict[str, FoundPart] = {}
    for part_name, part in item.parts.items():
        mover = part.on or part_name
        joint = item.joints.get(mover)
        motion = joint.pose(match.openings[mover]) if joint else np.eye(4)
        parts[part_name] = {
            "cloud": shape[part.members],
            "normals": normals[part.members],
            "pose": matrix_to_pose(pose @ motion @ part.pose),
            "seen": float(np.isin(part.members, match.seen).mean()),
        }
        if joint:
            parts[part_name]["joint"] = {
                "motion": joint.motion,
                "opening": match.openings[mover],
                "travel": joint.limits[1],
                "axis": _vec3(pose[:3, :3] @ joint.axis),
                "pivot": _vec3(moved(np.array(joint.pivot), pose)),
            }
    return {
        "item": name,
        "score": match.score,
        "pose": matrix_to_pose(pose),
        "cloud": match.cloud.astype(np.float32),
        "shape": shape,
        "normals": normals,
        "parts": parts,
    }


def _vec3(values: NDArray[np.float64]) -> Vec3:
    x, y, z = values.tolist()
    return {"x": x, "y": y, "z": z}
