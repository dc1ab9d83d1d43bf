"""A kernel links task cells one at a time, and a file all at once."""

import random

from flownb.source.magic_lines import parse_task
from flownb.source.task_cells.cell import read_cell
from flownb.source.task_cells.plain_code import PlainCode
from flownb.source.task_cells.wiring import Linker, wire

BODIES = (
    "{0} = [1]",
    "{0} = {1}",
    "{0} = {1}[:1]",
    "{0}.append(1)",
    "{0}[0] = {1}",
    "if {1}:\n    {0} = 2",
    "len({0})",
)


def test_both_give_the_same_wirings():
    for seed in range(100):
        chance = random.Random(seed)
        bodies = ["x, y, z = [], [], []", *(chance.choice(BODIES).format(*chance.sample("xyz", 2)) for _ in range(7))]
        cells = [read_cell(parse_task(f"t{n}"), body, f"<cell {n}>") for n, body in enumerate(bodies)]
        linker = Linker(cells[:1], (), PlainCode())
        known = linker.wirings()
        for count in range(2, len(cells) + 1):
            assert linker.extend(cells[:count], ())
            known |= linker.wirings_due(known)
            assert known == wire(cells[:count]), bodies


def test_a_cell_is_analysed_again_when_a_function_that_it_calls_has_changed():
    def helper(body):
        return read_cell(parse_task("helper"), f"rows = [1]\ndef tidy(items):\n    {body}", "<helper>")

    user = read_cell(parse_task("user"), "tidy(rows)", "<user>")
    changing, reading = helper("items.append(1)"), helper("return len(items)")
    assert [wire([first, user])["user"].changes for first in (changing, reading, changing)] == [
        {"rows"},
        set(),
        {"rows"},
    ]
