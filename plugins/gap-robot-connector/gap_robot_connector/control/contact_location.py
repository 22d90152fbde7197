"""Where on the arm a force acts, from its force sensors and its own model alone."""

from __future__ import annotations

import attrs
import numpy as np

from gap_robot_connector.arm import Arm, Array, Refused, TorqueSensors, wrench_of

HAND = "hand"
"""It stands for all that is beyond the last joint: the fingers too, and what they hold."""
LEVER_M = 0.3
"""A torque counts as the force that would give it at this distance."""
_HAND_REACH_M = 0.25
_MISFIT = 0.1
"""The part of the joints' torques that an explanation may leave unexplained."""
_PER_JOINT = 0.01
_LEAST_LEVER_M = 0.005
"""It keeps the fit from explaining a torque by a huge force close to a joint's axis."""


@attrs.frozen(eq=False)
class Contact:
    """A force on the arm, taken to act at one point."""

    link: str
    force: Array
    position: Array

    def __str__(self) -> str:
        size_n = float(np.linalg.norm(self.force))
        link, direction = "the hand" if self.link == HAND else self.link, self.force / max(size_n, 1e-9)
        return (
            f"{size_n:.0f} N on {link} near {_text(self.position, 3)}, in the direction {_text(direction, 2)}"
        )


def sensed_wrench(arm: Arm) -> Array:
    if (wrench := wrench_of(arm)) is None:
        raise Refused("This needs a force sensor, and the arm has none.")
    return wrench


def torques_above_hand(arm: Arm, wrench: Array, torques: Array) -> Array:
    """The part of the joints' torques that the wrench on the hand does not account for."""
    joints = arm.joints()
    frames, tips = _joint_frames(arm, joints), arm.kinematics.fingertip(joints)[:3, 3]
    rest: Array = torques - _levers(frames, tips[None])[0] @ wrench[:3] - frames[:, :3, 2] @ wrench[3:]
    return rest


def contact_of(arm: Arm) -> Contact:
    """The single force that best explains the readings."""
    wrench, tips = sensed_wrench(arm), arm.kinematics.fingertip(arm.joints())[:3, 3]
    force, torque = wrench.reshape(2, 3)
    # A wrench gives only the line that the force acts along. This is its point nearest to the fingertips.
    offset = np.cross(force, torque) / max(float(force @ force), 1e-9)
    if isinstance(arm, TorqueSensors):
        torques = arm.external_torques()
        unexplained = np.linalg.norm(torques_above_hand(arm, wrench, torques)) > _MISFIT * np.linalg.norm(
            torques
        )
        # An arm that works its wrench out from its joints takes a push on its elbow for one far from its hand.
        if (unexplained or np.linalg.norm(offset) > _HAND_REACH_M) and (on_link := _on_a_link(arm, torques)):
            return on_link
    return Contact(HAND, force, tips + offset)


def _on_a_link(arm: Arm, torques: Array) -> Contact | None:
    """The force through one of the arm's spheres that fits the torques best, if any fits."""
    joints, model = arm.joints(), arm.kinematics.spheres
    spheres, links = model.spheres(joints), [each for each in model.links if 0 < each.frame < len(joints)]
    if not (owners := [link for link in links for _ in spheres[link.name]]):
        return None
    centres, radii = np.hsplit(np.vstack([spheres[link.name] for link in links]), [3])
    depths = np.array([link.frame for link in owners])
    levers = _levers(_joint_frames(arm, joints), centres)
    levers[np.arange(len(joints)) >= depths[:, None]] = 0
    across = levers.transpose(0, 2, 1)
    forces = np.linalg.solve(across @ levers + _LEAST_LEVER_M**2 * np.eye(3), across @ torques[:, None])
    misfits, sizes_n = (
        np.linalg.norm((levers @ forces)[..., 0] - torques, axis=1),
        np.linalg.norm(forces, axis=(1, 2)),
    )
    # A force on a further link that happens to pass through its joint's axis fits too, and is less likely.
    best = (
        np.hypot(misfits, _LEAST_LEVER_M * sizes_n) + _PER_JOINT * np.linalg.norm(torques) * depths
    ).argmin()
    if not misfits[best] < _MISFIT * np.linalg.norm(torques):
        return None
    force = forces[best, :, 0].astype(float)
    return Contact(owners[best].name, force, centres[best] - radii[best] * force / sizes_n[best])


def _joint_frames(arm: Arm, joints: Array) -> Array:
    """Each joint turns about its frame's z axis."""
    return arm.kinematics.spheres.chain.frames(joints)[1:]


def _levers(frames: Array, points: Array) -> Array:
    """For each point and each joint, the vector whose product with a force there is the joint's torque."""
    return np.cross(frames[:, :3, 2], points[:, None] - frames[:, :3, 3])


def _text(vector: Array, digits: int) -> str:
    return f"({', '.join(f'{each:.{digits}f}' for each in vector.round(digits) + 0)})"
