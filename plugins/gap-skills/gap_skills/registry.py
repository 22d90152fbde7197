"""`load_skills`: a skills folder's code with no workflow around it, for the bundles' own tests."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from gap_core.api import Scripts
from gap_core.errors import BadInput
from gap_core.findings import NodeFault, suggest
from gap_skills.bundles import MANIFEST, Bundle
from gap_skills.library import Library

_KINDS = {"skills": "skill", "tools": "tool"}


@attrs.frozen
class CanonicalScript:
    name: str
    path: Path
    _load: Callable[[], ModuleType] = attrs.field(repr=False)

    @property
    def module(self) -> ModuleType:
        """Imported on first use, so that one script's missing library does not fail the tests of another."""
        try:
            return self._load()
        except NodeFault as fault:
            raise BadInput(f"The script {self.path} did not load: {fault.message}") from fault


@attrs.frozen
class SkillInfo:
    name: str
    kind: str
    """`skill` or `tool`."""
    namespace: str
    """`skills` or `tools`."""
    bundle_dir: Path
    tools_module: ModuleType | None
    skill_class: type | None
    canonical_scripts: dict[str, CanonicalScript]


class SkillRegistry:
    def __init__(self, library: Library) -> None:
        self.tools: dict[str, Callable[..., Any]] = {}
        """Each tool's function, by the tool's name."""
        self._entries: list[SkillInfo] = []
        self._faults = {bundle.name: fault for bundle, fault in library.faults.items()}
        library.report_faults()
        for bundle, code in library.loaded.items():
            scripts = {
                name: CanonicalScript(
                    name, bundle.folder / path, functools.partial(library.scripts[bundle].load, path)
                )
                for name, path in _script_paths(bundle).items()
            }
            self._entries.append(
                SkillInfo(
                    bundle.name,
                    _KINDS[bundle.kind],
                    bundle.kind,
                    bundle.folder,
                    code.module,
                    code.skill,
                    scripts,
                )
            )
            functions = {bundle.name: _on_one_instance(code.skill)} if code.skill else {}
            functions |= {each.name: each.function for each in code.functions}
            if clashes := functions.keys() & self.tools.keys():
                raise BadInput(
                    f"Both {bundle.name!r} and another bundle give the tool {min(clashes)!r}. Rename one."
                )
            self.tools |= functions

    def get(self, name: str) -> SkillInfo:
        """A bundle by its name. One that did not load raises `BadInput`, and an unknown one `KeyError`."""
        for entry in self._entries:
            if entry.name == name:
                return entry
        if name in self._faults:
            raise BadInput(self._faults[name])
        raise KeyError(f"There is no bundle {name!r}. {suggest(name, [each.name for each in self._entries])}")

    def list_skills(self, kind: str | None = None) -> list[SkillInfo]:
        """The bundles that loaded, or those of the kind `skill` or `tool`."""
        if kind not in (None, "policy", *_KINDS.values()):
            raise BadInput(f"kind is {kind!r}. Give 'skill', 'tool' or None.")
        return [entry for entry in self._entries if kind in (None, entry.kind)]


def load_skills(root: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> SkillRegistry:
    """Import the bundles of a skills folder, or of several. Each call imports them afresh."""
    return SkillRegistry(Library(root, Scripts(Path.cwd())))


def _on_one_instance(skill: type) -> Callable[..., Any]:
    instance = functools.cache(skill)
    return lambda ctx, **arguments: instance().run(ctx, **arguments)


def _script_paths(bundle: Bundle) -> dict[str, str]:
    listed, paths = bundle.canonical_scripts or [], {}
    for entry in listed if isinstance(listed, list) else [listed]:
        match entry:
            case str(path):
                paths[Path(path).stem] = path
            case {"name": str(name), "path": str(path)}:
                paths[name] = path
            case dict() if all(isinstance(path, str) for path in entry.values()):
                paths.update(entry)
            case _:
                raise BadInput(
                    f"{bundle.folder / MANIFEST}: write each of 'canonical_scripts' as `- name: path`."
                )
    return paths
