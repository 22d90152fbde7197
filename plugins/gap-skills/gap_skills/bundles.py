"""Finding the bundles of a skills folder, and reading each one's SKILL.md. No bundle's code runs here."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_skills.markdown import read_front_matter

MANIFEST = "SKILL.md"
KINDS = ("skills", "tools", "policies")


@attrs.frozen
class Bundle:
    name: str
    kind: str
    folder: Path
    description: str = ""
    streaming: bool = False
    served: bool = False
    """Whether it has a `serving` key, so that its tools are external."""
    canonical_scripts: Any = attrs.field(default=None, eq=False)
    """As written. Only `load_skills` reads it."""
    fault: str | None = None
    """What is wrong with its SKILL.md."""

    @property
    def supported(self) -> bool:
        return self.kind != "policies"

    @property
    def package(self) -> str:
        return f"gap_skills.{self.kind}." + re.sub(r"\W", "_", self.folder.name)


def find_bundles(given: Any) -> list[Bundle]:
    """The bundles in a folder, or in each of a list of them."""
    roots = dict.fromkeys(map(_checked_root, given if isinstance(given, list | tuple) else [given]))
    bundles = [bundle for root in roots for bundle in _bundles_in(root)]
    taken: dict[tuple[str, str], Bundle] = {}
    for bundle in bundles:
        for name in (bundle.name, bundle.package):
            if (other := taken.setdefault((bundle.kind, name), bundle)) is not bundle:
                raise BadInput(
                    f"Both {other.folder} and {bundle.folder} are the bundle {name!r}. Rename one."
                )
    return bundles


def _checked_root(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise BadInput(f"skills is {given!r}. Give the path of a skills folder.")
    if not any(os.path.isdir(Path(given, kind)) for kind in KINDS):  # noqa: PTH112 - it never raises
        raise BadInput(f"{given} is not a skills folder. Give the folder that holds skills/ or tools/.")
    return Path(given).resolve()


def _bundles_in(root: Path) -> Iterator[Bundle]:
    for kind in KINDS:
        for folder in sorted(filter(Path.is_dir, root.glob(f"{kind}/[!._]*"))):
            try:
                yield _read(kind, folder)
            except BadInput as fault:
                yield Bundle(folder.name, kind, folder, fault=str(fault))


def _read(kind: str, folder: Path) -> Bundle:
    fields = read_front_matter(folder / MANIFEST)

    def field(owner: dict[str, Any], key: str, default: Any, wanted: str) -> Any:
        value = default if owner.get(key) is None else owner[key]
        if type(value) is not type(default):
            raise BadInput(f"{folder / MANIFEST}: {key!r} must be {wanted}.")
        return value

    ours = field(fields, "gap", {}, "a mapping")
    return Bundle(
        field(fields, "name", folder.name, "text") or folder.name,
        kind,
        folder,
        " ".join(field(fields, "description", "", "text").split()),
        field(ours, "streaming", False, "true or false"),
        "serving" in ours or "serving" in fields,
        ours.get("canonical_scripts"),
    )
