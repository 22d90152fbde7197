"""Loading a workflow's Python files: once for each executor, in a package that no other executor shares."""

from __future__ import annotations

import builtins
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
import traceback
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gap_core.errors import describe
from gap_core.findings import NodeFault, suggest

_PACKAGE_PREFIX = "gap_workflow_"
_in_use: dict[str, _Packages] = {}


class Scripts:
    """The files of one folder. They import their neighbours by name or relatively, and `sys.path` is left alone."""

    def __init__(self, folder: Path, name: str = "", packages: _Packages | None = None) -> None:
        self.folder = folder
        self._packages = packages or _Packages(folder, name or folder.name)
        self._modules: dict[tuple[str, Scripts | None], ModuleType | NodeFault] = {}

    def mount(self, name: str, folder: Path) -> Scripts:
        """Make another folder the package `name` (such as `a.b.c`) for these files and its own, and no others."""
        self._packages.mount(name, folder := folder.resolve())
        return Scripts(folder, name, self._packages)

    def has(self, relative: str) -> bool:
        return os.path.isfile(self.folder / relative)  # noqa: PTH113 - Path.is_file raises for a long name

    def load(self, relative: str, guest_of: Scripts | None = None) -> ModuleType:
        """Import a file, given as a path inside the folder. It raises `NodeFault`.

        As the guest of a mounted folder, the file's package lies in that one's, and includes its `scripts`.
        """
        if (relative, guest_of) not in self._modules:
            try:
                self._modules[relative, guest_of] = self._import(relative, guest_of)
            except NodeFault as fault:
                # A faulty file runs once too, however many nodes name it.
                self._modules[relative, guest_of] = fault
        loaded = self._modules[relative, guest_of]
        if isinstance(loaded, NodeFault):
            raise loaded.with_traceback(None)
        return loaded

    def _import(self, relative: str, guest_of: Scripts | None) -> ModuleType:
        file = self._locate(relative)
        try:
            return self._packages.load(file, guest_of.folder if guest_of else None)
        except (Exception, SystemExit) as fault:
            lines = [
                at.lineno for at in traceback.extract_tb(fault.__traceback__) if at.filename == str(file)
            ]
            where = f"{relative}, line {lines[-1]}," if lines else relative
            reason = describe(fault).replace(f"{self._packages.name}.", "")
            raise NodeFault(
                "bad-script", "script", f"{where} does not import: {reason}.", "Fix the file."
            ) from fault

    def _locate(self, relative: str) -> Path:
        try:
            file = (self.folder / relative).resolve()
            found = file.is_file()
        except (OSError, ValueError, RuntimeError):
            file, found = self.folder, False
        if not file.is_relative_to(self.folder):
            fix = f"Move it into {self.folder}, and give its path from there."
            raise NodeFault("bad-script", "script", f"{relative!r} lies outside the workflow's folder.", fix)
        if not found:
            nearby = [*self.folder.glob("*.py"), *self.folder.glob("scripts/**/*.py")]
            known = [each.relative_to(self.folder).as_posix() for each in nearby]
            fix = suggest(relative, known, "Add it, or correct the path.")
            raise NodeFault("missing-script", "script", f"There is no {relative!r} in {self.folder}.", fix)
        return file

    def close(self) -> None:
        self._packages.close()


class _Packages:
    """One executor's tree of packages.

    It is named for the workflow, so that an object that a script saves can be loaded in a later run. While
    another executor has that name, a number is added.
    """

    def __init__(self, folder: Path, workflow: str) -> None:
        self.stem = _PACKAGE_PREFIX + "_".join(re.findall(r"[^\W_]+", workflow[:100]))
        names = (self.stem if number == 1 else f"{self.stem}__{number}" for number in itertools.count(1))
        self.name = next(name for name in names if _in_use.setdefault(name, self) is self)
        _forget_modules(self.name)
        self._roots = {folder: self.name}
        self._placed: dict[str, list[Path]] = {self.name: [folder]}
        """The folders of each package that its parent's folder would not lead to."""

    def mount(self, name: str, folder: Path) -> None:
        package = self.name
        for part in name.split("."):
            self._placed.setdefault(package := f"{package}.{part}", [])
        self._placed[package], self._roots[folder] = [folder], package

    def load(self, file: Path, host: Path | None) -> ModuleType:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        package = self._package_of(file.parent)
        if host:
            package = f"{self._roots[host]}.guests_in{package.removeprefix(self.name).replace('.', '_')}"
            self._placed[package] = [file.parent, host / "scripts"]
        importlib.import_module(package)
        if file.suffix == ".py" and "." not in file.stem and not file.with_suffix("").is_dir():
            return importlib.import_module(f"{package}.{file.stem}")
        # No import statement could name this file, so it is loaded directly.
        loader = _Loader(f"{package}.file_{os.fsencode(file.name).hex()}", str(file), self)
        spec = importlib.util.spec_from_file_location(loader.name, file, loader=loader)
        assert spec is not None
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def find_spec(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        if name not in self._placed:
            loaders: Any = (partial(_Loader, packages=self), [".py"])
            specs = (importlib.machinery.FileFinder(folder, loaders).find_spec(name) for folder in path)
            return next(filter(None, specs), None)
        folders, spec = self._placed[name], ModuleSpec(name, None, is_package=True)
        if len(folders) == 1 and name != self.name and (first := folders[0] / "__init__.py").is_file():
            spec.loader, spec.origin, spec.has_location = _Loader(name, str(first), self), str(first), True
        spec.submodule_search_locations = [str(folder) for folder in folders]
        return spec

    def package_that_has(self, name: str, importer: Path) -> str | None:
        """Look among the mounts, beside the importing file, then in each folder above it, up to its root."""
        parts = name.split(".")
        if (
            self._placed.get(f"{self.name}.{parts[0]}") == []
            and ".".join([self.name, *parts[:2]]) in self._placed
        ):
            return self.name
        for folder in importer.parents:
            module, subfolder = folder / f"{parts[0]}.py", folder / parts[0]
            # As on sys.path, a folder with no __init__.py gives way to an installed package.
            if (module != importer and module.is_file()) or (
                subfolder.is_dir()
                and ((subfolder / "__init__.py").is_file() or not importlib.util.find_spec(parts[0]))
            ):
                return self._package_of(folder)
            if folder in self._roots:
                break
        return None

    def close(self) -> None:
        _forget_modules(self.name)
        del _in_use[self.name]

    def _package_of(self, folder: Path) -> str:
        if folder in self._roots:
            return self._roots[folder]
        package = f"{self._package_of(folder.parent)}.{folder.name.replace('.', '_')}"
        if "." in folder.name:
            self._placed[package] = [folder]
        return package


def _forget_modules(package: str) -> None:
    """Those under its name, and the aliases of its own under other names."""
    for name, module in sys.modules.copy().items() if package in sys.modules else ():
        names = (name, module.__name__) if name.startswith(_PACKAGE_PREFIX) else ()
        if any(each.partition(".")[0] == package for each in names):
            sys.modules.pop(name, None)


class _Finder:
    """Finds the modules of workflows' packages, and no others. It looks at the disk each time."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top in _in_use:
            return _in_use[top].find_spec(name, path or ())
        # An earlier executor of the same workflow saved an object under this name.
        stem = top.partition("__")[0]
        successor = next((each.name for each in _in_use.copy().values() if each.stem == stem), None)
        return ModuleSpec(name, _Alias(successor + name.removeprefix(top))) if successor else None


class _Alias(importlib.abc.Loader):
    def __init__(self, target: str) -> None:
        self._target = target

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._target)


@lru_cache(maxsize=256)
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, fullname: str, path: str, packages: _Packages) -> None:
        super().__init__(fullname, path)
        self._packages = packages

    def get_code(self, fullname: str) -> CodeType:
        # A .pyc would litter the folder, and miss an edit made within the same second.
        return _compiled(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        usual = level or top in sys.stdlib_module_names
        package = None if usual else self._packages.package_that_has(name, Path(self.path))
        if package is None:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]
