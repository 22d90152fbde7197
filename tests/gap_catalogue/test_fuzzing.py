"""Damage to a catalogue's files."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from gap.errors import BadInput
from gap_catalogue.catalogue import Catalogue
from gap_catalogue.frames import load_frames
from tests.damage import damaged

SAMPLES = Path(__file__).with_name("samples")
(ITEM,) = (SAMPLES / "version-1").glob("*.npz")


def search_with(file, content):
    shutil.copytree(SAMPLES / "version-1", "damaged", dirs_exist_ok=True)
    Path("damaged", file).write_bytes(content)
    with suppress(BadInput):
        Catalogue("damaged").find("box", load_frames(SAMPLES / "views-1.npz"))


@settings(max_examples=40)
@given(damaged(json.loads((SAMPLES / "version-1/catalogue.json").read_text()), "lid", "turns"))
def test_a_damaged_index_is_refused_or_searched(index):
    search_with("catalogue.json", json.dumps(index).encode())


@settings(max_examples=20)
@given(st.integers(0, ITEM.stat().st_size), st.binary(min_size=1, max_size=4))
def test_a_damaged_item_is_refused_or_searched(at, junk):
    content = ITEM.read_bytes()
    search_with(ITEM.name, content[:at] + junk + content[at + len(junk) :])
