"""The page as one document, which loads nothing but its answers."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

_STYLES = ("theme", "frame", "graph", "inspector", "sheet", "narrow")
_SCRIPTS = (
    "vendor/dagre.min",
    "dom",
    "marks",
    "api",
    "clock",
    "run",
    "values",
    "stage",
    "pictures",
    "motion",
    "source",
    "calls",
    "control",
    "sections",
    "inspector",
    "steps",
    "layout",
    "viewport",
    "graph",
    "timeline",
    "frame",
    "run-page",
    "graph-page",
    "pairing",
    "compare-page",
    "sheet",
    "runs-page",
    "evaluation-page",
    "app",
)


class Document(NamedTuple):
    html: str
    policy: str
    """Its Content-Security-Policy. Only these very scripts run, and none of them can turn text into markup."""


def build_document(answers_json: str | None = None) -> Document:
    """With `answers_json` the page stands alone, and may not use the network at all."""
    folder = files("gap_trace.viz") / "page"
    style = "".join((folder / f"{name}.css").read_text("utf-8") for name in _STYLES)
    scripts = [(folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_hash, scripts))}; style-src {_hash(style)}; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    body = "".join(f"<script>{script}</script>\n" for script in scripts)
    if answers_json is None:
        policy += "; connect-src 'self'"
    else:
        inert = answers_json.replace("<", "\\u003c")
        licence = (folder / "vendor/dagre.LICENSE").read_text("utf-8")
        body = f'<script type="application/json" id="answers">{inert}</script>\n<!-- dagre: {licence} -->\n{body}'
    frame = (folder / "index.html").read_text("utf-8")
    return Document(frame.format(policy=policy, style=style, body=body), policy)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
