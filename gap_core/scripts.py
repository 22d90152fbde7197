"""Loading a workflow's Python files: once for each executor, in a package that no other executor shares."""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from gap_core.errors import describe
from gap_core.findings import suggest
from gap_core.kinds import NodeFault

_PACKAGE_PREFIX = "gap_workflow_"


class Scripts:
    """The files of one folder. They import their neighbours by name or relatively, and `sys.path` is left alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._package = ""
        self._modules: dict[str, ModuleType] = {}

    def has(self, relative: str) -> bool:
        return (self.folder / relative).is_file()

    def load(self, relative: str) -> ModuleType:
        """Import a file, given as a path inside the folder. It raises `NodeFault`."""
        if relative not in self._modules:
            file = self._locate(relative)
            try:
                self._modules[relative] = self._import(file)
            except (Exception, SystemExit) as fault:
                lines = [
                    at.lineno for at in traceback.extract_tb(fault.__traceback__) if at.filename == str(file)
                ]
                where = f"{relative}, line {lines[-1]}," if lines else relative
                message = f"{where} does not import: {describe(fault)}."
                raise NodeFault("bad-script", "script", message, "Mend the file.") from fault
        return self._modules[relative]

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

    def _import(self, file: Path) -> ModuleType:
        if not self._package:
            self._package = _new_package(self.folder)
        name, folder = self._package, self.folder
        for part in file.parent.relative_to(self.folder).parts:
            name, folder = f"{name}.{part.replace('.', '_')}", folder / part
            if "." in part:
                _add_package(name, folder)
            importlib.import_module(name)
        if file.suffix == ".py" and "." not in file.stem and not file.with_suffix("").is_dir():
            return importlib.import_module(f"{name}.{file.stem}")
        # No import statement could name this file, so it is loaded directly.
        loader = _Loader(f"{name}.file_{len(self._modules)}", str(file))
        spec = importlib.util.spec_from_file_location(loader.name, file, loader=loader)
        assert spec is not None
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def close(self) -> None:
        for name in list(sys.modules) if self._package else ():
            if name.partition(".")[0] == self._package:
                del sys.modules[name]


def _new_package(folder: Path) -> str:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    name = _PACKAGE_PREFIX + os.urandom(8).hex()
    _add_package(name, folder)
    return name


def _add_package(name: str, folder: Path) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, importlib.util.module_from_spec(spec))


class _Finder:
    """Finds the modules of workflows' packages, and no others. It looks at the disk each time."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(_PACKAGE_PREFIX) or not path:
            return None
        return importlib.machinery.FileFinder(next(iter(path)), (_Loader, [".py"])).find_spec(name)


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # A .pyc would litter the folder, and miss an edit made within the same second.
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        package = None if level or top in sys.stdlib_module_names else self._package_of_neighbour(top)
        if package is None:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]

    def _package_of_neighbour(self, top: str) -> str | None:
        """Look beside this file, then in each folder above it, up to the workflow's own."""
        file = Path(self.path)
        packages = self.name.split(".") if file.name == "__init__.py" else self.name.split(".")[:-1]
        for folder, depth in zip(file.parents, range(len(packages), 0, -1), strict=False):
            module, subfolder = folder / f"{top}.py", folder / top
            # As on sys.path, a folder with no __init__.py gives way to an installed package.
            if (module != file and module.is_file()) or (
                subfolder.is_dir()
                and ((subfolder / "__init__.py").is_file() or not importlib.util.find_spec(top))
            ):
                return ".".join(packages[:depth])
        return None
