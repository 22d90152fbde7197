"""A bundle's prompts."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from gap_core.errors import PipelineError
from gap_core.findings import suggest
from gap_skills.bundles import MANIFEST
from gap_skills.markdown import read_markdown


def load_prompt(package: str | None, name: str, /, **values: Any) -> str:
    """Render `prompts/<name>.md` of the bundle that `package`, the caller's `__package__`, lies in.

    A value that was not given is false in an `if`, and an error anywhere else.
    """
    import jinja2.sandbox

    class Missing(jinja2.StrictUndefined):
        __bool__ = jinja2.Undefined.__bool__  # type: ignore[assignment]

    folder = _bundle_folder(package or "") / "prompts"
    files = {file.relative_to(folder).as_posix().removesuffix(".md"): file for file in folder.rglob("*.md")}

    def text_of(wanted: str) -> str:
        if (file := files.get(wanted) or files.get(wanted.removesuffix(".md"))) is None:
            raise PipelineError(f"There is no prompt {wanted!r} in {folder}. {suggest(wanted, files)}")
        return read_markdown(file)[1]

    environment = jinja2.sandbox.SandboxedEnvironment(
        undefined=Missing, loader=jinja2.FunctionLoader(text_of)
    )
    try:
        return environment.get_template(name).render(values)
    except jinja2.TemplateError as fault:
        raise PipelineError(f"The prompt {name!r} in {folder} cannot be rendered: {fault}") from fault


def _bundle_folder(package: str) -> Path:
    while package:
        for folder in map(Path, getattr(sys.modules.get(package), "__path__", ())):
            if (folder / MANIFEST).is_file():
                return folder
        package = package.rpartition(".")[0]
    raise PipelineError(
        "load_prompt was called from outside every skill bundle. Pass it __package__, name the bundle as "
        'the subgraph\'s "skill", and give the run its folder with --skills or skills=.'
    )
