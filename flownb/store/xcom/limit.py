"""Refusing a value that is far too big for an XCom, before time and memory go into encoding it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from flownb.model.errors import LimitExceeded

MAX_JSON = 512_000_000
_TEXTS = frozenset({str, bytes, bytearray})
_SIZED = _TEXTS | {list, tuple, set, frozenset, dict}
_CHUNK = 50_000
#: The encoder has its own words for a value that is inside itself.
_DEEPEST = 200


def too_big(subject: str) -> LimitExceeded:
    return LimitExceeded(
        f"As JSON, {subject} takes over {MAX_JSON // 10**6} MB, which is the limit for an XCom. "
        "Return a DataFrame, or write a file and return its path."
    )


def require_room(value: Any, subject: str) -> None:
    """Count the least that its JSON could take. What it holds many times over is looked into once.

    >>> require_room([[0] * 100_000] * 100_000, "the grid")
    Traceback (most recent call last):
    flownb.model.errors.LimitExceeded: As JSON, the grid takes over 512 MB, which is the limit for an XCom. ...
    """
    if _is_small(value):
        return
    total = 0
    #: Items that are yet to be counted, how many times each occurs, and how deep they lie.
    todo: list[tuple[Iterator[Any], int, int]] = [(iter([value]), 1, 0)]
    while todo:
        items, times, depth = todo.pop()
        chunk = list(islice(items, _CHUNK))
        if depth > _DEEPEST:
            return
        if len(chunk) == _CHUNK:
            todo.append((items, times, depth))
        total += times * len(chunk)
        kinds = set(map(type, chunk))
        for kind in kinds:
            if kind in _SIZED or kind.__name__ == "ndarray":
                group: list[Any] = chunk if len(kinds) == 1 else [each for each in chunk if type(each) is kind]
                total += times * sum(map(len, group) if kind in _SIZED else (each.nbytes for each in group))
                if kind in _SIZED - _TEXTS:
                    todo += [(inside, times * count, depth + 1) for count, inside in _contents(group, kind)]
        if total > MAX_JSON:
            raise too_big(subject)


def _is_small(value: Any) -> bool:
    """A quick yes for most results."""
    if type(value) not in _SIZED:
        return type(value).__name__ != "ndarray"
    items = () if type(value) in _TEXTS else value.values() if type(value) is dict else value
    return len(value) < _CHUNK and {int, float, bool, type(None)}.issuperset(map(type, items))


def _contents(containers: list[Any], kind: type) -> Iterator[tuple[int, Iterator[Any]]]:
    """Their items, by how often their container occurs."""
    identities = list(map(object.__hash__, containers))  # `id` is slow once there is an audit hook.
    counts = Counter(identities)
    by_count = {1: containers} if len(counts) == len(containers) else {}
    for identity, container in () if by_count else dict(zip(identities, containers, strict=True)).items():
        by_count.setdefault(counts[identity], []).append(container)
    for count, group in by_count.items():
        yield count, chain.from_iterable(chain(group, map(dict.values, group)) if kind is dict else group)
