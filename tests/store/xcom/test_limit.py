import numpy as np
import pytest

from flownb.model.errors import LimitExceeded
from flownb.store.xcom.limit import require_room

MEGABYTE = "x" * 10**6


def doubled(times):
    value = [1]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: [MEGABYTE] * 10**5,
        lambda: {"rows": [{"id": number, "text": MEGABYTE} for number in range(1000)]},
        lambda: [1, "a", ([0] * 10**5,) * 10**5],
        lambda: [{MEGABYTE: 1}] * 1000,
        lambda: doubled(60),
        lambda: np.broadcast_to(0.0, 10**9),
    ],
)
def test_a_value_far_over_the_limit_is_refused_without_being_written_out(make):
    with pytest.raises(LimitExceeded, match="the output takes over 512 MB"):
        require_room(make(), "the output")


def test_what_fits_passes_and_so_does_what_is_inside_itself():
    loop = []
    loop.append(loop)
    for value in ([MEGABYTE] * 500, [{"id": number} for number in range(60_000)], doubled(20), loop):
        assert require_room(value, "the output") is None
