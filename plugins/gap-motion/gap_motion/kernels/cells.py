"""Sorting points into the cells of a grid."""

from __future__ import annotations

from gap_motion.kernels.compiling import inlined, kernel
from gap_motion.layout import Table

_FARTHEST_M = 1000.0
_MIDDLE = float(1 << 20)
"""Added to a cell's coordinates to make each a positive number of 21 bits."""


@inlined
def _spread(bits: int) -> int:
    """Put two zeros between the bits, for a Morton code."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def bound_cells(points: Table, per_metre: float, slots: Table, codes: Table, bounds: Table) -> int:
    """Fill in the Morton code and the low and high corners of the points in each cell, and return how many cells.

    `slots` is a hash table of zeros, whose length is a power of two and more than the number of points.
    """
    count, last, cell = 0, -1, 0
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        if not abs(x) + abs(y) + abs(z) < _FARTHEST_M:
            continue
        i, j, k = int(x * per_metre + _MIDDLE), int(y * per_metre + _MIDDLE), int(z * per_metre + _MIDDLE)
        key = i << 42 | j << 21 | k
        if key != last:  # The next pixel is usually in the same cell.
            last, code = key, _spread(i) << 2 | _spread(j) << 1 | _spread(k)
            slot = (key * 0x2545F4914F6CDD1D >> 36) & (len(slots) - 1)
            while slots[slot] and codes[slots[slot] - 1] != code:
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                codes[count] = code
                for axis in range(6):
                    bounds[count, axis] = points[index, axis % 3]
                count += 1
                slots[slot] = count
            cell = slots[slot] - 1
        for axis in range(3):
            value = points[index, axis]
            low, high = bounds[cell, axis], bounds[cell, axis + 3]
            bounds[cell, axis] = value if value < low else low
            bounds[cell, axis + 3] = value if value > high else high
    return count
