"""Inverse kinematics by damped least squares, from LANES guesses at once."""

from __future__ import annotations

import math

import numpy as np

from gap_motion.kernels.compiling import inlined, kernel
from gap_motion.kernels.frames import BLOCK, FRAMES, blank_frame, place_frames, turned
from gap_motion.kernels.vectors import Lanes, Pointer, cross, dot, is_less, lanes, load, points, stack, store
from gap_motion.layout import LANES, Table

_ROW = LANES + 1
_SYSTEM = LANES * _ROW
"""Room for the equations: a row for each joint, with its right-hand side last."""
_LEVER_M = 0.3
"""An error of 1 rad counts as much as one of this length."""
_LEAST_DAMPING = 2e-6
_LONGEST_STEP, _LONGEST_PULL = 0.7, 0.3
_SETTLED = 2e-5
_POLISHES = 25


@inlined
def _solve(system: Pointer, count: int, result: Pointer) -> None:
    """Gaussian elimination, of which a symmetric positive matrix needs only the upper half and no pivoting."""
    for i in range(count):
        for j in range(i + 1, count):
            factor = system[i * _ROW + j] / system[i * _ROW + i]
            for k in range(j, count + 1):
                system[j * _ROW + k] = system[j * _ROW + k] - factor * system[i * _ROW + k]
    for i in range(count - 1, -1, -1):
        rest = system[i * _ROW + count]
        for k in range(i + 1, count):
            rest = rest - system[i * _ROW + k] * result[k]
        result[i] = rest / system[i * _ROW + i]


@inlined
def _shrink(moves: Pointer, count: int, longest: float) -> Lanes:
    """Scale the moves so that none is over `longest`. Returns the largest, as it was."""
    largest = lanes(0)
    for i in range(count):
        largest = max(largest, abs(moves[i]))
    for i in range(count):
        moves[i] = moves[i] * (longest / max(largest, longest))
    return largest


@kernel
def descend(
    joints: Table,
    tip: Table,
    targets: Table,
    guesses: Table,
    anchors: Table,
    pulls: int,
    last_lever_m: float,
    found: Table,
) -> None:
    """Move a block of guesses to each target in turn, within the limits.

    For the first `pulls` steps to each, spare motion goes towards `anchors`, by the fraction in their last row.
    In the later steps an error of 1 rad counts as `last_lever_m`.
    For each target, `found` gets the block, then a row of errors in metres and one in radians.
    """
    count, block = len(joints), stack(np.float32(0), BLOCK)
    for i in range(count):
        store(block, i, load(guesses, i))
    frames, system = stack(blank_frame(), FRAMES), stack(lanes(0), _SYSTEM)
    shifts, turns = stack(points(0, 0, 0), LANES), stack(points(0, 0, 0), LANES)
    moves, changes, free = stack(lanes(0), LANES), stack(lanes(0), LANES), stack(lanes(0), LANES)
    for index in range(len(targets)):
        target, step, settled = targets[index].origin, 0, False
        while True:
            place_frames(joints, block, frames)
            last = frames[count]
            position = last[3] + turned(last, tip[0].origin[3])
            shift, turn, chord2 = target[3] - position, points(0, 0, 0), lanes(0)
            for axis in range(3):
                facing = turned(last, tip[0].origin[axis])
                turn = turn + cross(facing, target[axis])
                chord2 = chord2 + dot(facing - target[axis], facing - target[axis]) * 0.5
            if settled or step == pulls + _POLISHES:
                break
            lever = _LEVER_M if step < pulls else last_lever_m
            # The cross products give the sine of the angle, which would fade towards half a turn.
            turn = turn * (0.5 * lever / math.sqrt(max(1 - chord2 * 0.25, 1e-4)))
            damping = (dot(shift, shift) + dot(turn, turn)) * 0.1 + _LEAST_DAMPING
            pull = load(anchors, count) * (step < pulls)
            for i in range(count):
                frame = frames[i + 1]
                shifts[i] = frame[2] if joints[i].slides else cross(frame[2], position - frame[3])
                turns[i] = frame[2] * (0 if joints[i].slides else lever)
                moves[i], free[i] = (load(anchors, i) - load(block, i)) * pull, lanes(1)
            _shrink(moves, count, _LONGEST_PULL)

            # A joint that would pass its limit stops there, and the others are solved again to make up for it.
            for _ in range(3):
                shift_left, turn_left = shift, turn
                for i in range(count):
                    shift_left, turn_left = shift_left - shifts[i] * moves[i], turn_left - turns[i] * moves[i]
                for i in range(count):
                    for j in range(i, count):
                        product = dot(shifts[i], shifts[j]) + dot(turns[i], turns[j])
                        system[i * _ROW + j] = product * free[i] * free[j] + damping * (i == j)
                    wanted = dot(shifts[i], shift_left) + dot(turns[i], turn_left)
                    system[i * _ROW + count] = wanted * free[i]
                _solve(system, count, changes)
                _shrink(changes, count, _LONGEST_STEP)
                stopped = 0
                for i in range(count):
                    wanted, here = moves[i] + changes[i], load(block, i)
                    moves[i] = min(max(wanted, joints[i].lower - here), joints[i].upper - here)
                    beyond = abs(wanted - moves[i])
                    free[i], stopped = free[i] * is_less(beyond, 1e-7), stopped | (beyond > 1e-7)
                if not stopped:
                    break

            largest = _shrink(moves, count, _LONGEST_STEP)
            for i in range(count):
                store(block, i, load(block, i) + moves[i])
            step += 1
            settled = step > pulls and not largest > _SETTLED
        row = index * (count + 2)
        for i in range(count):
            store(found, row + i, load(block, i))
        store(found, row + count, math.sqrt(dot(shift, shift)))
        store(found, row + count + 1, math.sqrt(chord2))
