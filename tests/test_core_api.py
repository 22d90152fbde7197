"""Plugins use the core through the names that it declares."""

import ast
import importlib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports_of_the_core():
    for folder in ("plugins", "nodesets", "examples"):
        for file in (ROOT / folder).glob("gap-*/gap_*/**/*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "gap_core":
                    yield from ((node.module, alias.name) for alias in node.names)


def test_each_name_that_a_plugin_imports_is_in_its_modules_all():
    used = set(imports_of_the_core())
    undeclared = {each for each in used if each[1] not in importlib.import_module(each[0]).__all__}
    assert used and not undeclared


def test_each_public_module_declares_its_names_and_has_them():
    for file in (ROOT / "gap_core").glob("[!_]*.py"):
        module = importlib.import_module(f"gap_core.{file.stem}")
        assert all(hasattr(module, name) for name in module.__all__), file.name
