import random
from collections import defaultdict
from contextlib import closing, suppress
from itertools import islice
from queue import Empty, SimpleQueue

import pytest

from flownb.executors.remote import link


class Unreliable:
    """Loses, repeats and holds back messages, and raises, each at the given rate."""

    def __init__(self, name, queues, rate, seed=0):
        self._name, self._queues, self._rate, self._dice = name, queues, rate, random.Random(seed)
        self._held = []

    def listen(self):
        while True:
            yield b""
            with suppress(Empty):
                yield self._queues[self._name].get(timeout=0.01)

    def put(self, name, message):
        fault = self._dice.choice(["lose", "repeat", "hold", "raise"]) if self._dice.random() < self._rate else None
        if fault == "raise":
            raise ConnectionError
        if fault in (None, "repeat"):
            for each in [(name, message)] * (2 if fault else 1) + self._held:
                self._queues[each[0]].put(each[1])
            self._held.clear()
        self._held += [(name, message)] * (fault == "hold")
        return True

    def close(self):
        pass


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(link, "TICK", 0.002)
    monkeypatch.setattr(link, "_PIECE", 100)
    monkeypatch.setattr(link, "_WINDOW", 1600)


def end(queues, rate=0.0, seed=0, peer=None, name=None):
    name = name or link.new_name()
    return closing(link.Link(name, Unreliable(name, queues, rate, seed), peer))


def take(one, count):
    return list(islice(filter(None, one.frames()), count))


@pytest.mark.parametrize("seed", range(3))
def test_frames_arrive_in_order_and_once_whatever_the_mailbox_does(seed):
    dice, queues, name = random.Random(seed), defaultdict(SimpleQueue), link.new_name()
    there, back = ([dice.randbytes(dice.choice([1, 50, 3000])) for _ in range(12)] for _ in range(2))
    with end(queues, 0.2, seed, name=name) as kernel, end(queues, 0.2, seed + 10, peer=name) as relay:
        for one, other in zip(there, back, strict=True):
            kernel.send(one)
            relay.send(other)
        assert (take(relay, 12), take(kernel, 12)) == (there, back)


def test_a_second_relay_is_turned_away():
    queues, name = defaultdict(SimpleQueue), link.new_name()
    with end(queues, name=name) as kernel, end(queues, peer=name) as first:
        first.send(b"first")
        assert take(kernel, 1) == [b"first"]
        kernel.send(b"the job")
        with end(queues, peer=name) as second:
            second.send(b"second")
            assert take(second, 1) == []
        first.send(b"done")
        assert (take(first, 1), take(kernel, 1)) == ([b"the job"], [b"done"])


def test_a_relay_whose_greeting_nobody_hears_says_no_more():
    name, said = link.new_name(), []
    mailbox = Unreliable(name, defaultdict(SimpleQueue), 0)
    mailbox.put = lambda *message: said.append(message) or len(said) > 1  # The kernel listens a moment too late.
    with closing(link.Link(name, mailbox, peer=link.new_name())) as relay:
        relay.send(b"hello")
        assert take(relay, 1) == []
    assert len(said) == 1
