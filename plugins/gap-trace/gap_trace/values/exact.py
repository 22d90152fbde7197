"""Values that come back exactly: the JSON that the trace has anyway, and a list of what that JSON does not tell.

Each entry of that list is the keys that lead to a part, the name of a way to rebuild it, and what that way needs.
Text stays in the JSON, where a secret that is learnt later can be taken out of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gap_core.values.secrets import Secrets
from gap_trace.layout import Keys
from gap_trace.values.content import Content, Snapshot

Stored = dict[str, Any]
"""It has `json` and `parts`, or else `lost`, which says why the value could not be stored."""

_SCALARS = frozenset({type(None), bool, int, float, str})
_CLOUD = ("points", "colors")


class Inexact(Exception):
    """The value would not come back as it is."""


class ExactEncoder:
    """For the values of one record, which refer to its `contents` by their places."""

    def __init__(self, secrets: Secrets) -> None:
        self.contents: list[Content] = []
        self._secrets = secrets
        self._parts: list[list[Any]] = []
        self._found: dict[Keys, Content] = {}

    def store(self, value: Any, snapshot: Snapshot) -> Stored:
        """It raises `Inexact`, also if the snapshot is not of this value."""
        plain, found = snapshot
        self._parts, self._found, count = [], dict(found), len(self.contents)
        try:
            self._describe(value, plain, ())
        except Inexact:
            del self.contents[count:]
            raise
        return {"json": plain, "parts": self._parts}

    def _describe(self, value: Any, plain: Any, at: Keys) -> None:
        """A container comes after its parts, so that the way to those still goes through lists and texts."""
        kind = type(value)
        if kind is dict and type(plain) is dict and len(value) == len(plain):
            for item, (name, shown) in zip(value.values(), plain.items(), strict=True):
                if type(item) is not type(shown) or type(item) not in _SCALARS or item != shown:
                    self._describe(item, shown, (*at, name))
            if list(value) != list(plain):
                self._parts.append([at, "keys", [*map(self._key, value, plain)]])
        elif kind in (list, tuple) and type(plain) is list and len(value) == len(plain):
            for index, (item, shown) in enumerate(zip(value, plain, strict=True)):
                if type(item) is not type(shown) or type(item) not in _SCALARS or item != shown:
                    self._describe(item, shown, (*at, index))
            if kind is tuple:
                self._parts.append([at, "tuple"])
        elif type(plain) is str and Secrets.REDACTED in plain and plain != value:
            self._parts.append([at, "secret", self._named(value, plain, at)])
        elif kind is bytes and at in self._found:
            self._parts.append([at, "bytes", self._place_of(self._found[at])])
        elif kind in (dict, list, tuple) or (kind is str and value != plain):
            raise Inexact(f"{_path(at)} nests too deeply, or has keys that are spelled alike")
        elif kind not in _SCALARS or kind is not type(plain) or value != plain:
            self._parts.append([at, *self._encoded(value, at)])

    def _key(self, key: Any, name: str) -> str | None:
        """None for one that the JSON has as it is."""
        if type(key) is str and (key == name or Secrets.REDACTED in name):
            return None
        if str(key) != name:
            raise Inexact(f"its key {name:.40} cannot be stored")
        with _as_inexact(()):
            from gap_codec import pack

            return pack(key).hex()

    def _named(self, value: Any, plain: str, at: Keys) -> Any:
        """With the names of its credentials in their places, so that a replay can put its own there."""
        from gap_cassette.matching.credentials import stored

        key = at[-1] if at else ""
        named = stored({key: value}, self._secrets).get(key, plain)
        texts = named if type(named) in (list, tuple) else [named]
        return named if all(type(each) is str for each in texts) else plain

    def _encoded(self, value: Any, at: Keys) -> list[Any]:
        """As the codec has it. The data of a large array is the asset that the trace has of it."""
        from gap_codec import encode

        with _as_inexact(at):
            body, buffers = encode(value)
        dtype = getattr(value, "dtype", None)
        if getattr(dtype, "kind", "") in ("U", "S") and value.size:
            return ["text", dtype.str, bool(value.shape) or type(value).__name__ == "ndarray"]  # type: ignore[union-attr]
        if getattr(dtype, "names", None):
            from gap_trace.values.arrays import holds_only_numbers

            if not holds_only_numbers(value.dtype):
                raise Inexact(f"{_path(at)} is a structured array with text in it")
        return ["codec", body.hex(), *(self._buffer(value, each, at) for each in buffers)]

    def _buffer(self, value: Any, data: memoryview, at: Keys) -> dict[str, Any]:
        content, index = self._found.get(at), 0
        if content is None and at and at[-1] in _CLOUD:
            content, index = self._found.get(at[:-1]), _CLOUD.index(at[-1])
        if content and index < len(content.arrays) and content.arrays[index].nbytes == len(data):
            order = "F" if getattr(getattr(value, "flags", None), "fnc", False) else "C"
        else:
            import numpy as np

            content, index, order = Content("array.npy", [np.array(data)]), 0, "C"
        is_bool = content.arrays[index].dtype == bool
        return {"asset": self._place_of(content), "index": index, "order": order, "bool": is_bool}

    def _place_of(self, content: Content) -> int:
        self.contents.append(content)
        return len(self.contents) - 1


@contextmanager
def _as_inexact(at: Keys) -> Iterator[None]:
    from gap_codec import CodecError

    try:
        yield
    except CodecError as fault:
        raise Inexact(f"{_path(at)}: {str(fault).partition(': ')[2].rstrip('.')}") from None


def _path(at: Keys) -> str:
    return "value" + "".join(f"[{key!r:.40}]" for key in at)


def has_secret(stored: Stored) -> bool:
    return any(part[1] == "secret" for part in stored["parts"])


def with_places(stored: Stored, move: Callable[[int], int]) -> Stored:
    """For another record. `move` gives an asset's place there, from its place here. It changes `stored`."""
    for part in stored["parts"]:
        if part[1] == "bytes":
            part[2] = move(part[2])
        for buffer in part[3:] if part[1] == "codec" else ():
            buffer["asset"] = move(buffer["asset"])
    return stored


def content_of(suffix: str, loaded: Any) -> Content:
    """From what an asset's file gave."""
    import numpy as np

    if isinstance(loaded, bytes):
        return Content(suffix, [np.frombuffer(loaded, np.uint8)])
    return Content(suffix, list(loaded.values()) if isinstance(loaded, dict) else [loaded])


def rebuild(stored: Stored, load: Callable[[int], Any]) -> Any:
    """The value again, made in place of `stored`'s JSON. `load` reads an asset, given its place in the record."""
    top = [stored["json"]]
    for at, way, *given in stored["parts"]:
        *above, last = [0, *list(at)]
        holder = top
        for key in above:
            holder = holder[key]
        holder[last] = _rebuilt(holder[last], way, given, load)
    return top[0]


def _rebuilt(plain: Any, way: str, given: list[Any], load: Callable[[int], Any]) -> Any:
    from gap_codec import decode, unpack

    match way, given:
        case "tuple", []:
            return tuple(plain)
        case "keys", [keys]:
            pairs = zip(keys, plain.items(), strict=True)
            return {name if key is None else unpack(bytes.fromhex(key)): item for key, (name, item) in pairs}
        case "secret", [named]:
            return named
        case "bytes", [place]:
            return load(place)
        case "text", [dtype, is_array]:
            import numpy as np

            texts = np.array(plain, str)
            array = (np.char.encode(texts, "latin-1") if "S" in dtype else texts).astype(dtype)
            return array if is_array else array[()]
        case "codec", [body, *buffers]:
            return decode(bytes.fromhex(body), [_data(load(each["asset"]), each) for each in buffers])
    raise ValueError(f"a value is stored in the unknown way {way!r:.40}")


def _data(loaded: Any, buffer: dict[str, Any]) -> memoryview:
    array = loaded[("positions", "colors")[buffer["index"]]] if isinstance(loaded, dict) else loaded
    array = array.astype(bool) if buffer["bool"] else array  # A mask's picture has 255 for true.
    return memoryview(array.ravel(buffer["order"]).view("u1"))
