"""Fingerprints of large arrays: exact for whole numbers, and to a tolerance for floats."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_cassette.matching.arguments import (
    ABSOLUTE_TOLERANCE,
    MAX_TOLERANCE,
    RELATIVE_TOLERANCE,
    ROUNDING,
    Difference,
)

_BLOCK = 1024
_BLOCKS_AT_ONCE = 64
_HUGE = 1e15
"""Such a value marks a pixel that has none, as infinity does. In a sum it would hide any change beside it."""
_NOISE = np.frombuffer(hashlib.shake_128(b"gap-cassette").digest(2 * _BLOCK), "<i2") / 2**15
_WEIGHTS = _NOISE + np.copysign(1, _NOISE)
"""Of mixed sign, so that rounding errors cancel; from 1 to 2 in size, so that one changed or moved value shows."""


def as_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # A torch tensor, which may be on a GPU or of a dtype that numpy lacks.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    return np.asarray(value)


def fingerprint(array: NDArray[Any]) -> tuple[str, bytes, bytes]:
    """A description, a digest of what must match exactly, and a weighted sum and a norm of each block of floats."""
    description, flat = f"a {array.dtype} array of shape {array.shape}", array.ravel()
    if not array.nbytes:
        return description, b"", b""
    if array.dtype.kind not in "fc":
        return description, hashlib.sha256(flat.view(np.uint8).data).digest(), b""
    flat = flat.view(flat.real.dtype)
    digest, sketch = hashlib.sha256(), []
    for start in range(0, len(flat), _BLOCK * _BLOCKS_AT_ONCE):
        values = flat[start : start + _BLOCK * _BLOCKS_AT_ONCE]
        blocks = np.zeros((-(-len(values) // _BLOCK), _BLOCK))
        blocks.ravel()[: len(values)] = values
        if not (usual := np.abs(blocks) < _HUGE).all():
            kinds = np.packbits([usual, blocks == np.inf, blocks == -np.inf])
            huge = blocks[~usual & np.isfinite(blocks)].astype("<f8")
            digest.update(start.to_bytes(8, "little") + kinds.tobytes() + huge.tobytes())
            blocks[~usual] = 0
        sums, squares = np.einsum("ij,j->i", blocks, _WEIGHTS), np.einsum("ij,ij->i", blocks, blocks)
        sketch.append(np.stack([sums, np.sqrt(squares)], axis=1).astype("<f8").tobytes())
    return description, digest.digest(), b"".join(sketch)


def first_change(recorded: bytes, given: bytes) -> Difference | None:
    """The first block in which two sketches differ by more than errors within the tolerance add up to."""
    old, new = (np.frombuffer(sketch, "<f8").reshape(-1, 2) for sketch in (recorded, given))
    norms, spread = old[:, 1:], np.sqrt(_BLOCK)
    relative = np.minimum(RELATIVE_TOLERANCE * norms, MAX_TOLERANCE * spread) + ROUNDING * norms
    allowed = 2 * (ABSOLUTE_TOLERANCE * spread + relative)
    changed = np.flatnonzero(~(np.abs(new - old) <= allowed).all(axis=1))
    if not len(changed):
        return None
    block = changed[0]
    shown = (
        f"values of norm {norm:.9g} and weighted sum {total:.9g}" for total, norm in (old[block], new[block])
    )
    return Difference(f".flat[{block * _BLOCK}:{(block + 1) * _BLOCK}]", *shown)
