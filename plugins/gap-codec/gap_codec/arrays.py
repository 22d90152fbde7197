"""The codec's arrays, scalars, tensors and images, each as a header and flat bytes.

A library is imported only to build one of its values.
"""

from __future__ import annotations

import math
import re
import sys
from functools import lru_cache
from typing import Any, cast

NDARRAY, TENSOR, IMAGE, SCALAR = range(4)

_TITLES = (type(None), str)
_DTYPE_NAME = r"[<>|=]?[A-Za-z?]+\d{0,8}(\[([1-9]\d{0,8})?[A-Za-z]+\])?"
_TORCH_DTYPE_NAME = r"bool|u?int(8|16|32|64)|b?float\d+|float8_\w+|complex\d+"


def split(value: Any) -> tuple[int, dict[str, Any], memoryview]:
    """Its kind, header and data. A `ValueError` says why it would not come back as it is."""
    # A value of a library's type can exist only once that library has been imported.
    kind, loaded = type(value), sys.modules.get
    if kind is getattr(loaded("numpy"), "ndarray", None):
        return NDARRAY, *_split_array(value)
    if isinstance(value, getattr(loaded("numpy"), "generic", ())) and kind.__module__ == "numpy":
        array = sys.modules["numpy"].asarray(value)
        if isinstance(value, str | bytes) and len(array[()]) != len(value):
            raise ValueError("numpy drops the NULs at the end of a string. Use str or bytes")
        return SCALAR, *_split_array(array)
    if kind is getattr(loaded("torch"), "Tensor", None):
        return TENSOR, *_split_tensor(value)
    if isinstance(value, getattr(loaded("PIL.Image"), "Image", ())) and kind.__module__.startswith("PIL."):
        return IMAGE, *_split_image(value)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    raise ValueError(f"its type is {name}. Convert it to a plain dict, list, tuple, number, string or array")


def _split_array(array: Any) -> tuple[dict[str, Any], memoryview]:
    header = {"dtype": _describe_dtype(array.dtype), "shape": array.shape}
    if array.flags.fnc:
        header["order"] = "F"
    return header, memoryview(array.ravel("A").view("u1") if array.nbytes else b"")


def _describe_dtype(dtype: Any) -> Any:
    # isbuiltin is 2 for another library's dtype, whose name would read back as raw bytes.
    if dtype.hasobject or dtype.isbuiltin == 2 or dtype.metadata or dtype.type.__name__ == "record":
        raise ValueError(f"its dtype, {dtype}, is more than plain data. Convert it with astype() or tolist()")
    if dtype.subdtype:
        return [_describe_dtype(dtype.base), dtype.shape]
    if dtype.names is None:
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    titles = [field[2] if len(field) > 2 else None for field in fields]
    if any(type(title) not in _TITLES for title in titles):
        raise ValueError("its dtype has a field whose title is not a string")
    return {
        "names": dtype.names,
        "formats": [_describe_dtype(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "titles": titles,
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def _split_tensor(tensor: Any) -> tuple[dict[str, Any], memoryview]:
    torch, dtype = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
    if not dense or not re.fullmatch(_TORCH_DTYPE_NAME, dtype):
        raise ValueError("it is a sparse, nested, quantized or meta tensor. Convert it to a dense one")
    header: dict[str, Any] = {"dtype": dtype, "shape": tuple(tensor.shape)}
    if tensor.requires_grad:
        header["requires_grad"] = True
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1])
    return header, memoryview(flat.view(torch.uint8).numpy())


def _split_image(image: Any) -> tuple[dict[str, Any], memoryview]:
    import numpy as np

    if not image.width or not image.height:
        raise ValueError("it is an image with no pixels")
    try:
        image.load()
    except (OSError, ValueError) as error:
        raise ValueError(f"its pixels cannot be read ({error})") from error
    header, data = _split_array(np.asarray(image))
    return {**header, "mode": image.mode}, data


def palette_of(image: Any) -> Any:
    return image.palette and (bytes(image.getpalette(image.palette.mode)), image.palette.mode)


def _aligned_bytes(shape: list[int], itemsize: int, data: memoryview) -> Any:
    """`data` as writable, aligned bytes, once it is known to fill `shape`."""
    import numpy as np

    if len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array's shape is not a list of sizes")
    if math.prod(shape) * itemsize != len(data):
        raise ValueError(f"{len(data)} bytes do not fit an array of shape {shape}")
    raw = np.frombuffer(data, np.uint8)
    return raw.copy() if data.readonly or raw.ctypes.data % math.gcd(itemsize, 16) else raw


def _build_dtype(description: Any) -> Any:
    import numpy as np

    if type(description) is list:
        base, shape = description
        return np.dtype((_build_dtype(base), tuple(shape)))
    if type(description) is dict:
        formats = [_build_dtype(each) for each in description["formats"]]
        # numpy's own check of this can overflow.
        ends = (offset + each.itemsize for offset, each in zip(description["offsets"], formats, strict=True))
        if max(ends, default=0) > description["itemsize"]:
            raise ValueError("a field lies outside its record")
        if any(type(title) not in _TITLES for title in description.get("titles", ())):
            raise ValueError("a field's title is not a string")
        return np.dtype(cast(Any, description | {"formats": formats}))
    return _named_dtype(description)


@lru_cache(maxsize=64)
def _named_dtype(name: str) -> Any:
    import numpy as np

    if not re.fullmatch(_DTYPE_NAME, name) or (dtype := np.dtype(name)).hasobject:
        raise ValueError(f"{name!r} is not a plain dtype")
    return dtype


def _build_array(header: dict[str, Any], data: memoryview) -> Any:
    import numpy as np

    dtype, shape = _build_dtype(header["dtype"]), header["shape"]
    array = np.ndarray(
        shape, dtype, _aligned_bytes(shape, dtype.itemsize, data), order=header.get("order", "C")
    )
    _check_text(array)
    return array


def _check_text(array: Any) -> None:
    """numpy takes any four bytes for a character, and then fails with a `SystemError` when asked for it."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U" and array.nbytes:
        codes = array.ravel().view(array.dtype.byteorder + "u4")
        if codes.max() > sys.maxunicode:
            raise ValueError("an array of text holds something that is no character")


def _build_scalar(header: dict[str, Any], data: memoryview) -> Any:
    return _build_array(header, data).reshape(())[()]


def _build_tensor(header: dict[str, Any], data: memoryview) -> Any:
    name, shape = header["dtype"].removeprefix("torch."), header["shape"]
    if not re.fullmatch(_TORCH_DTYPE_NAME, name):
        raise ValueError(f"{name!r} is not a plain dtype")
    import torch  # type: ignore[import-not-found, unused-ignore]

    dtype = getattr(torch, name)
    raw = _aligned_bytes(shape, dtype.itemsize, data)
    flat = torch.frombuffer(raw, dtype=dtype) if len(raw) else torch.empty(0, dtype=dtype)
    return flat.reshape(shape).requires_grad_(header.get("requires_grad", False))


def _build_image(header: dict[str, Any], data: memoryview) -> Any:
    pixels, mode = _build_array(header, data), header.get("mode")
    if not pixels.nbytes:
        raise ValueError("an image has no pixels")
    from PIL import Image  # type: ignore[import-not-found, unused-ignore]

    # An array alone does not tell RGB from HSV, say. For mode 1 it has a byte for each bit.
    if mode in (None, "1"):
        return Image.fromarray(pixels).copy()
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels)


def complete_image(image: Any, palette: Any, info: dict[Any, Any]) -> Any:
    if palette:
        colours, mode = palette
        image.putpalette(memoryview(colours).tobytes(), mode)  # PIL would take a number as a length.
        image.load()
    image.info.update(info.items())
    return image


BUILDERS = {NDARRAY: _build_array, TENSOR: _build_tensor, IMAGE: _build_image, SCALAR: _build_scalar}
"""Each reverses `split` for one kind, and trusts neither the header nor the data."""
