"""A kernel links task cells one at a time, as they are added and edited, and a file all at once."""

import ast
import random

import pytest

from flownb.source.magic_lines import parse_task
from flownb.source.task_cells.cell import read_cell
from flownb.source.task_cells.linking.wiring import Linker, wire
from flownb.source.task_cells.plain_code import PlainCode
from tests.source.task_cells.generated import IMPORTS, generate

STEPS = (
    "{0} = [1]",
    "{0} = 2",
    "{0} = {1}",
    "{0} = {1}[:1]",
    "{0} = [{1}, {1}]",
    "{0}.append(1)",
    "{0}[0] = {1}",
    "{0}[0].append(1)",
    "{0} += {1}",
    "if {1}:\n    {0} = 2",
    "for {0} in ():\n    pass",
    "len({0})",
    "elsewhere({0})",
    "del {0}",
    "import math as {0}",
    "import xml.dom",
    "xml.dom.Node",
    "def {0}(items):\n    items.append({1})",
    "{0}({1})",
    "{0} = np.random.default_rng(1)",
    "np.random.seed(1)",
    "np.random.rand()",
    "os.environ['A'] = 'a'",
)
PLAIN = ("{0} = [[1]]", "{0} = {1}[:1]", "{0} = iter([1])", "np.random.seed(2)", "{0} = np.random.rand()")


def few_names(chance):
    """Plain statements and bodies of tasks that keep meeting over three variables."""

    def some(steps, count):
        return "\n".join(chance.choice(steps).format(*chance.sample("xyz", 2)) for _ in range(count))

    return [some(PLAIN, 1) for _ in range(chance.randrange(4))], [some(STEPS, chance.randint(1, 2)) for _ in range(20)]


def analyses(chance):
    cells = [cell for _ in range(3) for cell in generate(chance.random())]
    return [cell.code for cell in cells if not cell.task][1:6], [cell.code for cell in cells if cell.task]


def edited_at_random(chance, plain_texts, bodies):
    """Yields the plain code, the cells, and the one that has just been added or edited."""
    plain, cells = PlainCode(is_kernel=True), {}
    places = [0, *sorted(chance.choice([0, 0, chance.randrange(2, 14, 2)]) for _ in plain_texts)]
    for place, text in zip(places, [IMPORTS, *plain_texts], strict=True):
        for node in ast.parse(text).body:
            plain.add(plain.read(node, place, f"cell {place}"))
    for _ in range(24):
        number = len(cells) if len(cells) < 7 and chance.random() < 0.5 else chance.randrange(len(cells) or 1)
        after = f" --after t{chance.randrange(7)}" * (chance.random() < 0.1)
        cell = cells[number] = read_cell(parse_task(f"t{number}{after}"), chance.choice(bodies), f"<cell {number}>")
        plain.positions[cell] = 2 * number + 1
        yield plain, list(cells.values()), cell


@pytest.mark.parametrize(("notebook", "seeds"), [(few_names, 100), (analyses, 10)])
def test_both_give_the_same_wirings(notebook, seeds):
    spared = 0
    for seed in range(seeds):
        chance, linker, known = random.Random(seed), None, {}
        for plain, cells, cell in edited_at_random(chance, *notebook(chance)):
            if not (changed := linker and linker.put(cell, (), plain.positions)):
                linker = Linker(cells, (), plain, plain.positions)
                changed = linker.wirings
            known |= changed
            spared += len(changed) < len(cells)
            assert known == wire(cells, (), plain), (seed, [each.body for each in cells], cell.task_id)
    assert spared > 5 * seeds


def test_a_new_cell_at_the_end_needs_no_new_linker():
    for seed in range(100):
        chance = random.Random(seed)
        steps = (chance.choice(STEPS).format(*chance.sample("xyz", 2)) for _ in range(7))
        bodies = ["x, y, z = [], [], []", *steps]
        cells = [read_cell(parse_task(f"t{n}"), body, f"<cell {n}>") for n, body in enumerate(bodies)]
        linker = Linker(cells[:1], (), PlainCode(), {cells[0]: 0})
        known = dict(linker.wirings)
        for count, cell in enumerate(cells[1:], 2):
            changed = linker.put(cell, (), {cell: 0})
            assert changed
            known |= changed
            assert known == wire(cells[:count]), bodies


@pytest.mark.parametrize(
    ("body", "bears_on"),
    [
        ("n = n + 2", ["t50"]),
        ("spare = 1\nn = n + 1\nprint(spare)", ["t50"]),
        ("spare = n[:1]\nn = spare[1:]", ["t50", "t51"]),
        ("n = 7", ["t49", "t50", "t51"]),
    ],
)
def test_an_edit_leaves_the_other_cells_alone(body, bears_on):
    cells = [read_cell(parse_task(f"t{n}"), "n = n + 1", f"<cell {n}>") for n in range(100)]
    linker, edited = Linker(cells, (), PlainCode(), dict.fromkeys(cells, 0)), read_cell(parse_task("t50"), body)
    assert list(linker.put(edited, (), {edited: 0})) == bears_on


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
