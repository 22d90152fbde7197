import pytest

from gap_catalogue.catalogue import Catalogue
from gap_catalogue.teaching import Block, Slides, Turns, teach_item, teach_part
from tests.gap_catalogue.bench import click_on, frames_of


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    catalogue = Catalogue(tmp_path_factory.mktemp("taught") / "a catálogo", create=True)
    places = {"red": (0, -0.1, 0, 0.3), "capped": (0, 0.1, 0, 0), "can": (0.1, 0, 0, 0)}
    frames = frames_of(4, **places)
    for name in "red", "capped":
        catalogue.save(name, teach_item(frames, [click_on(frames, (*places[name][:2], 0.04))]))
    catalogue.save("can", teach_item(frames[:1], [click_on(frames, (0.1, 0, 0.08))], is_round=True))

    frames = frames_of(4, safe=(0, 0, 0, 0), drawer=0.08)
    safe = teach_item(frames, [click_on(frames, (0, 0, 0.16))])
    safe = teach_part(
        safe, "drawer", [Block(x=(0.072, 1), z=(0.09, 0.15))], moves=Slides((1, 0, 0), 0.1, 0.08)
    )
    hinge = Turns((0, 0, -1), 2, through=(0.071, -0.09, 0))
    safe = teach_part(safe, "door", [Block(x=(0.069, 1), z=(0, 0.08))], direction=(1, 0, 0), moves=hinge)
    safe = teach_part(safe, "handle", [Block(x=(0.086, 1))], direction=(1, 0, 0), on="drawer")
    catalogue.save("safe", teach_part(safe, "top", [click_on(frames, (0, 0, 0.16))], frames))
    return Catalogue(catalogue.folder)
