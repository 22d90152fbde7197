"""What a notebook shows for graphs and results."""

import json
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gap.builder import Workflow

HOSTILE = "<script>a</script>"
KEY = "sk-9fT2xQ7mLp4Zr8Vw1Yb6"
CELLS = [
    f"""
import gap
from gap.builder import START, Workflow

def look():
    return {{"api_key": {KEY!r}, "note": {HOSTILE!r}, "go": "on"}}

def lift(grams: int = 5):
    if grams > 1:
        raise ValueError({HOSTILE!r})

flow = Workflow({HOSTILE!r})
flow.add_node("look", look)
flow.add_node({HOSTILE!r}, lift)
flow.add_node("done", type="end", status="success")
flow.add_edge(START, "look")
flow.add_conditional_edges("look", {{"on": {HOSTILE!r}, "off": "done"}}, router_field="go")
flow.add_edge({HOSTILE!r}, "done")
flow
""",
    "flow.run()",
    "flow.add_node('stray', type='noop'); gap.validate(flow)",
    "def weigh(): return {'grams': 3}\nflow.add_node('weigh', weigh)\nflow.functions['scripts/weigh_node.py'].text()",
]
NOTEBOOK = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), ipython_dir=".")
values = [shell.run_cell(cell, store_history=True).result for cell in json.loads(sys.argv[1])]
print("\\n" + json.dumps([shell.display_formatter.format(value)[0] for value in values]))
"""
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    command = [sys.executable, "-c", NOTEBOOK, json.dumps(CELLS)]
    done = subprocess.run(command, cwd=tmp_path_factory.mktemp("notebook"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(
        zip(["graph", "result", "check", "script"], json.loads(done.stdout.splitlines()[-1]), strict=True)
    )


def page(shown, name):
    return ElementTree.fromstring(shown[name]["text/html"])


def boxes(page):
    """The group of each node, by its name."""
    return {group[0].text: group for group in page.iter(f"{SVG}g") if group[0].tag == f"{SVG}title"}


def test_users_text_stays_text_and_nothing_is_fetched_or_run(shown):
    for name in ("graph", "result", "check"):
        elements = list(page(shown, name).iter())
        assert HOSTILE in boxes(page(shown, name))
        assert not {"script", "img", "link", "iframe"} & {each.tag.removeprefix(SVG) for each in elements}
        assert not {"src", "href"} & {key for each in elements for key in each.attrib}


def test_a_result_shows_its_error_its_outputs_and_the_route_but_no_credential(shown):
    result = page(shown, "result")
    words = "".join(result.itertext())
    assert words.startswith("Failed") and f"ValueError: {HOSTILE}" in words and '"go": "on"' in words
    assert KEY not in json.dumps(shown["result"])
    drawn = boxes(result)
    assert [drawn[name].get("opacity") for name in ("look", HOSTILE, "done")] == ["1", "1", "0.35"]
    assert len({drawn[name][1].get("stroke") for name in ("look", HOSTILE)}) == 2


def test_a_check_shows_its_findings(shown):
    assert "stray" in "".join(page(shown, "check").find("table").itertext())


def test_a_function_from_a_cell_can_be_saved(shown):
    assert "def weigh(): return {'grams': 3}" in shown["script"]["text/plain"]


NAMES = st.sampled_from(["START", "a", "b", "c", "a rather long name", "e", "absent"])


@settings(max_examples=50)
@given(st.lists(st.tuples(NAMES, NAMES), max_size=12))
def test_any_unfinished_graph_is_drawn_with_its_boxes_apart_and_inside_the_picture(edges):
    flow = Workflow()
    for name in ("a", "b", "c", "a rather long name", "e"):
        flow.add_node(name, type="noop")
    for edge in edges:
        flow.add_edge(*edge)
    picture = next(ElementTree.fromstring(flow._repr_html_()).iter(f"{SVG}svg"))
    places = [
        [int(box.get(key)) for key in ("x", "y", "width", "height")] for box in picture.iter(f"{SVG}rect")
    ]
    for x, y, width, height in places:
        assert 0 <= x <= int(picture.get("width")) - width and 0 <= y <= int(picture.get("height")) - height
    for (x, y, width, _), (other_x, other_y, other_width, _) in combinations(places, 2):
        assert y != other_y or x + width < other_x or other_x + other_width < x
