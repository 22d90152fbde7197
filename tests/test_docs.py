"""Every example in the README and docs/ runs. The blocks of one page share a folder, and Python ones a namespace."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import attrs
import click
import pytest

import gap.errors
from gap_core import hookspecs
from gap_core._graph.documents import SubgraphDocument, WorkflowDocument
from gap_core.api import load_plugins
from gap_core.cli import cli
from gap_core.commands import Command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"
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


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def commands_that_do_not_run(page):
    """The words of each line of a skipped block, and of each command that is quoted in a sentence."""
    blocks = FENCE.findall(page.read_text(encoding="utf-8"))
    skipped = "".join(code for language, info, code in blocks if language == "sh" and "skip" in info.split())
    quoted = [text for text in re.findall(r"`([^`]+)`", prose(page)) if re.match("(gap|make|pip) ", text)]
    lines = [*re.split(r"\n|&&", skipped.replace("\\\n", "")), *quoted]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def unknown_to_the_cli(arguments):
    command, context = cli, click.Context(cli)
    while isinstance(command, click.Group) and arguments and arguments[0][0].islower():
        name, *arguments = arguments
        if (command := command.get_command(context, name)) is None:
            return [name]
    flags = {flag for each in command.get_params(context) for flag in (*each.opts, *each.secondary_opts)}
    return [word for word in arguments if word.startswith("--") and word not in flags]


def test_the_check_of_commands_finds_wrong_ones():
    assert unknown_to_the_cli(["jobs", "start"]) == ["start"]
    assert unknown_to_the_cli(["jobs", "run", "jobs.json", "--pace", "--record", "a.mcap"]) == ["--record"]


def test_commands_that_cannot_run_here_name_real_subcommands_flags_targets_and_paths():
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for page in PAGES:
        for words in commands_that_do_not_run(page):
            where = f"{page.name}: {shlex.join(words)}"
            assert words[0] != "gap" or unknown_to_the_cli(words[1:]) == [], where
            assert words[0] != "make" or words[1] in targets, where
            for path in re.findall(r"\b(?:plugins|nodesets)/[\w*-]+(?:/[\w-]+)*", " ".join(words)):
                assert list(ROOT.glob(path)), where


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_or_heading_and_the_readme_lists_every_page():
    for page in [*PAGES, CHANGELOG]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_each_stored_format_in_the_changelog_has_its_sample():
    samples = re.findall(r"`(gap_\w+/[^`]+)`", prose(CHANGELOG))
    assert samples and [sample for sample in samples if not (ROOT / "tests" / sample).exists()] == []


def first_column(page, heading):
    """The names in backticks that begin the rows of the tables under a heading."""
    section = (
        (ROOT / "docs" / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    )
    cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`([^`]+)`", cell)}


def in_source(pattern, *folders):
    files = (file for folder in folders for file in ROOT.glob(f"{folder}/**/*.py"))
    return {name for file in files for name in re.findall(pattern, file.read_text(encoding="utf-8"))}


def test_the_references_list_exactly_what_the_code_has():
    plugins = load_plugins()
    assert first_column("reference.md", "Commands") == {f"gap {name}" for name in plugins.table(Command)}
    flags = {option.flag for option in plugins.options.values() if option.flag}
    assert first_column("reference.md", "Options") == {*plugins.options, *flags}
    assert first_column("reference.md", "Errors") == set(gap.errors.__all__) - {"describe"}
    variables = in_source(r'"(GAP_[A-Z_]*[A-Z])"', "gap_core", "plugins/*/gap_*", "nodesets/*/gap_*")
    assert first_column("reference.md", "Variables") == variables
    assert first_column("plugins.md", "Hooks") == {
        name for name in vars(hookspecs) if name.startswith("gap_")
    }
    assert first_column("workflows.md", "Keys") >= {
        *plugins.node_types(),
        *attrs.fields_dict(WorkflowDocument),
    }
    assert first_column("workflows.md", "Keys") >= set(attrs.fields_dict(SubgraphDocument))


def test_every_validation_code_is_documented():
    raising = r'\b(?:error|warning|refuse|NodeFault)\(\s*"([\w-]+)",'
    codes = in_source(
        raising,
        "gap_core",
        "plugins/gap-subgraph/gap_*",
        "plugins/gap-streaming/gap_*",
        "plugins/gap-send/gap_*",
        "plugins/gap-control/gap_*",
    )
    assert codes - first_column("reference.md", "Validation") == set()
