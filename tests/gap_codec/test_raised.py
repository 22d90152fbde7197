"""An exception comes back from data as code that catches it expects."""

import attrs
import numpy as np
import pytest

import gap_codec as codec
from gap_codec import Raised


@attrs.define
class Jammed(Exception):
    joint: int
    cause: object = None


def through_data(error):
    return Raised(**codec.unpack(codec.pack(Raised.of(error).to_data()))).rebuild()


def test_attributes_in_slots_come_back():
    back = through_data(Jammed(3))
    assert (type(back), back.joint, str(back)) == (Jammed, 3, str(Jammed(3)))
    assert through_data(Jammed(3, cause=object())).joint == 3


def test_a_message_that_is_made_from_slots_comes_back():
    with pytest.raises(IndexError) as caught:
        np.zeros(3).sum(axis=2)
    back = through_data(caught.value)
    assert (type(back), back.axis, str(back)) == (caught.type, 2, str(caught.value))
