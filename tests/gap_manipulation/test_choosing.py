"""Choosing among like things by where they are."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gap_manipulation.queries import Query
from gap_manipulation.things import Thing, from_cloud


def block(x, y, z=0.0, side=0.08, height=0.04):
    steps = np.linspace(-side / 2, side / 2, 9)
    points = [(x + a, y + b, z + c) for a in steps for b in steps for c in (0, height)]
    return Thing(from_cloud(np.array(points), table_z=0))


SCENE = {
    "bowl": [block(0.4, 0.3), block(0.5, 0.02), block(0.7, -0.3, z=0.2), block(0.6, -0.1, z=0.06)],
    "plate": [block(0.4, 0.42)],
    "cup": [block(0.6, -0.38), block(0.6, 0.42)],
    "cabinet": [block(0.65, -0.2, side=0.3, height=0.2)],
}


@pytest.mark.parametrize(
    ("where", "chosen"),
    [
        ({"next_to": "plate"}, 0),
        ({"between": ["plate", {"item": "cup", "side": "right"}]}, 1),
        ({"on": "cabinet"}, 2),
        ({"inside": "cabinet", "other_than": [{"x": 0.5, "y": 0.02, "z": 0}]}, 3),
        ({"side": "left"}, 0),
        ({"side": "left", "opposite": True}, 2),
        ({"side": "middle"}, 1),
        ({"side": "far"}, 2),
    ],
)
@settings(max_examples=5, derandomize=True)
@given(order=st.permutations(range(4)))
def test_the_choice_does_not_depend_on_the_order_in_which_they_were_found(where, chosen, order):
    scene = SCENE | {"bowl": [SCENE["bowl"][at] for at in order]}
    assert Query.parse({"item": "bowl", **where}).choose(scene.get) == (SCENE["bowl"][chosen], True)


def test_a_lone_instance_calls_for_another_look_and_one_that_is_not_on_the_landmark_will_not_do():
    scene = SCENE | {"bowl": SCENE["bowl"][:1]}
    assert Query.parse({"item": "bowl", "next_to": "cup"}).choose(scene.get) == (scene["bowl"][0], False)
    assert Query.parse({"item": "bowl", "on": "cabinet"}).choose(scene.get) == (None, False)
