"""Every example in the README and docs/ runs. The blocks of one page share a folder, and Python ones a namespace."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

RUNNER = """
import subprocess, sys
from pathlib import Path

sys.path.insert(0, "")
for language, title, code in {blocks!r}:
    if title:
        Path(title).parent.mkdir(parents=True, exist_ok=True)
        Path(title).write_text(code, encoding="utf-8")
    elif language == "sh":
        subprocess.run(["sh", "-ec", code], check=True)
    else:
        exec(compile(code, "<docs>", "exec"), globals().setdefault("page", {{"__name__": "__main__"}}))
"""


def examples(page):
    found = []
    for language, info, code in FENCE.findall(page.read_text(encoding="utf-8")):
        title = re.search(r'title="([^"]+)"', info)
        if title or (language in ("python", "sh") and "skip" not in info.split()):
            found.append((language, title and title[1], code))
    return found


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page):
    runner = RUNNER.format(blocks=examples(page))
    done = subprocess.run(
        [sys.executable, "-c", runner], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(
            r"\]\((?!https?:|#)([^)#]+)", FENCE.sub("", page.read_text(encoding="utf-8"))
        ):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
