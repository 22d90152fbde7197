"""The pixels of ROS's `Image` and `CompressedImage`: colour as RGB, and depth in metres."""

from __future__ import annotations

import io
import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fields = dict[str, Any]

_COLOUR = re.compile(r"(rgba?|bgra?|mono)(8|16)")
_OPENCV = re.compile(r"(8|16|32|64)([USF])C([1-9]\d*)")
_KINDS = {"U": "u", "S": "i", "F": "f"}
_UNKNOWN_CHANNEL_ORDER = ("8UC3", "8UC4")
_SATURATED = 65535
"""A depth camera's mark for a pixel that it could not measure. It becomes 0, which means no depth."""
_DEPTH_HEADER = struct.Struct("<iff")
"""What compressed_depth_image_transport puts before the PNG: a format, and how inverse depth is quantised."""


def raw_image(fields: Fields) -> NDArray[Any] | Fields:
    encoding, height, width, step = fields["encoding"], fields["height"], fields["width"], fields["step"]
    if colour := _COLOUR.fullmatch(encoding):
        bits, kind, channels = int(colour[2]), "u", 1 if colour[1] == "mono" else len(colour[1])
    elif opencv := _OPENCV.fullmatch(encoding):
        bits, kind, channels = int(opencv[1]), _KINDS[opencv[2]], int(opencv[3])
    else:
        raise _unsupported(encoding)
    stored = np.dtype(f"{'>' if fields['is_bigendian'] else '<'}{kind}{bits // 8}")
    rows = fields["data"].reshape(height, step)[:, : width * channels * stored.itemsize]
    pixels: NDArray[Any] = rows.view(stored).reshape(height, width, channels)
    if encoding == "16UC1":
        return _metres(pixels[..., 0])
    if colour and channels > 1:
        pixels = pixels[..., 2::-1] if encoding.startswith("bgr") else pixels[..., :3]
    pixels = np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels, stored.newbyteorder("="))
    if encoding in _UNKNOWN_CHANNEL_ORDER:  # As a bare array it would be taken for RGB, and is often BGR.
        return {"encoding": encoding, "pixels": pixels}
    return pixels


def compressed_image(fields: Fields) -> NDArray[Any] | Fields:
    """Its `format` is a codec alone, or as image_transport writes it: `rgb8; jpeg compressed bgr8`."""
    encoding, _, codec = (part.strip() for part in fields["format"].rpartition(";"))
    data = bytes(fields["data"])
    if codec.startswith("compressedDepth"):
        return _compressed_depth(encoding, codec, data)
    if not re.search("jpe?g|png|tiff", codec, re.IGNORECASE):
        return fields  # Video, of which one message is not an image.
    pixels = _decompress(data)
    if encoding == "16UC1":
        return _metres(_sixteen_bits(pixels))
    if encoding in _UNKNOWN_CHANNEL_ORDER:  # OpenCV wrote the channels as if they were BGR.
        return {"encoding": encoding, "pixels": pixels[..., ::-1].copy()}
    if encoding and not (_COLOUR.fullmatch(encoding) or encoding == "8UC1"):
        raise _unsupported(encoding)
    # This says that OpenCV was handed RGB, so the file has red and blue exchanged.
    return pixels[..., ::-1].copy() if "compressed rgb" in codec and pixels.ndim == 3 else pixels


def _compressed_depth(encoding: str, codec: str, data: bytes) -> NDArray[np.float32]:
    if "rvl" in codec:
        raise ValueError("Depth compressed with RVL is not supported. Set the publisher's format to png.")
    pixels = _sixteen_bits(_decompress(data[_DEPTH_HEADER.size :]))
    if encoding == "16UC1":
        return _metres(pixels)
    if encoding != "32FC1":
        raise ValueError(f"Compressed depth in {encoding!r} is not supported. Publish it as 16UC1 or 32FC1.")
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    depth = np.zeros(pixels.shape, np.float32)
    np.divide(scale, pixels.astype(np.float32) - offset, out=depth, where=pixels > 0)
    return depth


def _decompress(data: bytes) -> NDArray[Any]:
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"])
    except UnidentifiedImageError:
        raise ValueError("The image's data is not JPEG, PNG or TIFF.") from None
    if image.mode.startswith("I"):
        return np.array(image).astype(np.uint16)
    return np.array(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _sixteen_bits(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.dtype != np.uint16:
        raise ValueError("This depth image was compressed to 8 bits. Use its compressedDepth topic.")
    return pixels


def _metres(depth_mm: NDArray[Any]) -> NDArray[np.float32]:
    """By ROS's convention, `16UC1` is depth in millimetres."""
    return np.where(depth_mm == _SATURATED, 0, depth_mm).astype(np.float32) / np.float32(1000)


def _unsupported(encoding: str) -> ValueError:
    return ValueError(f"The image encoding {encoding!r} is not supported. Publish it as rgb8 or mono8.")
