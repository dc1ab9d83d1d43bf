"""Compares two versions of a text line by line, in about the time that reading them takes.

difflib alone is quadratic in a line that repeats, as `@task` does, and in the number of changes. So lines that occur
once in each version are matched first, as in git's patience diff, and difflib only gets what lies between them.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher


class LineMatcher(SequenceMatcher[Hashable]):
    """A `SequenceMatcher` for lines, or for anything else of which most occur once."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new, autojunk=False)
        self._old, self._new = old, new

    def places(self) -> dict[int, int]:
        """Where the new version has each of the old lines that it has kept."""
        kept: dict[int, int] = {}
        old_start = new_start = 0
        for old_end, new_end in [*_unique_matches(self._old, self._new), (len(self._old), len(self._new))]:
            between = _matches(self._old[old_start:old_end], self._new[new_start:new_end])
            kept.update((old_start + old, new_start + new) for old, new in between)
            kept[old_end] = new_end
            old_start, new_start = old_end + 1, new_end + 1
        del kept[len(self._old)]
        return kept

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[list[int]] = []
        for old, new in self.places().items():
            if blocks and old - blocks[-1][0] == new - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([old, new, 1])
        return [*map(Match._make, blocks), Match(len(self._old), len(self._new), 0)]


def _unique_matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The two places of as many lines as possible that occur once in each version, and in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    in_new = {line: at for at, line in enumerate(new) if old_counts[line] == new_counts[line] == 1}
    # The longest increasing subsequence: `ends[n]` is the lowest place in `new` where one of length n + 1 ends.
    ends: list[int] = []
    before: dict[int, int | None] = {}
    in_old = {in_new[line]: at for at, line in enumerate(old) if line in in_new}
    for place in in_old:
        length = bisect(ends, place)
        before[place] = ends[length - 1] if length else None
        ends[length : length + 1] = [place]
    found, last = [], ends[-1] if ends else None
    while last is not None:
        found.append((in_old[last], last))
        last = before[last]
    return found[::-1]


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The places of the equal lines at both ends, and of those that difflib finds between them."""
    shortest = min(len(old), len(new))
    tail = next((count for count in range(shortest) if old[-1 - count] != new[-1 - count]), shortest)
    head = next((count for count in range(shortest - tail) if old[count] != new[count]), shortest - tail)
    yield from ((at, at) for at in range(head))
    if head + tail < shortest:
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail], autojunk=False)
        for old_at, new_at, size in middle.get_matching_blocks():
            yield from ((head + old_at + step, head + new_at + step) for step in range(size))
    yield from ((len(old) - count, len(new) - count) for count in range(tail, 0, -1))


def unified_diff(before: str, after: str, name: str) -> str:
    """The change to the file `name`, in the unified format."""
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = [f"--- a/{name}\n", f"+++ b/{name}\n"] if before != after else []
    for hunk in LineMatcher(old, new).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n")
        for kind, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_end]]
            lines += [f"+{line}" for line in new[new_start:new_end] if kind != "equal"]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _span(start: int, end: int) -> str:
    """A hunk's first line and its length. An empty hunk names the line above it."""
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
