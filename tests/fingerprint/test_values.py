import datetime as dt
import threading

import pandas as pd
import pytest

from flownb.fingerprint.values import data_digest, small_digest


@pytest.mark.parametrize("take", [data_digest, lambda value: small_digest(value, 100)])
def test_values_that_differ_have_different_digests(take):
    def values():
        day = dt.date(2025, 1, 1)
        return [1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: 1}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, day, [[day]], int]

    digests = [take(value) for value in values()]
    assert digests == [take(value) for value in values()]
    assert len(set(digests) - {None}) == len(digests)


def test_a_value_that_hides_its_state_has_no_digest():
    assert data_digest([threading.Lock()]) is None


def test_a_small_digest_does_not_read_large_values():
    assert small_digest(list(range(101)), 100) is None
    assert small_digest(pd.DataFrame({"a": [1]}), 100) is None
