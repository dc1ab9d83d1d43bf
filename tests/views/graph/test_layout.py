import itertools
import random
import xml.etree.ElementTree as ElementTree

import pytest

from flownb.views.graph import scene
from flownb.views.graph.layout import TEXT_LEFT, TITLE_SIZE, lay_out
from flownb.views.graph.scene import Item, Outline, compose
from flownb.views.graph.svg import graph_svg
from flownb.views.graph.text import tree
from flownb.views.state.status import status_of
from flownb.views.text_width import text_width


def outline(edges, lone=(), labels=None):
    """A dot in a name puts the task in a group."""
    tasks, groups = {}, {}
    for name in [*itertools.chain(*edges), *lone]:
        parts = name.split(".")
        for depth in range(1, len(parts)):
            key = ".".join(parts[:depth])
            groups[key] = Item(key, "group", parts[depth - 1], parent=".".join(parts[: depth - 1]) or None)
        tasks[name] = Item(name, "task", parts[-1], "@task", ".".join(parts[:-1]) or None)
    return Outline(tasks, {edge: (labels or {}).get(edge, "") for edge in edges}, groups)


def random_outline(seed, groups):
    chance = random.Random(seed)
    names = [f"{chance.choice(groups)}t{index}" for index in range(chance.randint(2, 40))]
    edges = sorted({tuple(sorted(chance.sample(names, 2), key=names.index)) for _ in range(len(names))})
    return outline(edges, names, {edge: "maybe" for edge in edges if chance.random() < 0.1})


def overlap(a, b):
    return a.x < b.x + b.width and b.x < a.x + a.width and a.y < b.y + b.height and b.y < a.y + a.height


@pytest.mark.parametrize("seed", range(40))
def test_a_node_lies_inside_its_groups_and_touches_nothing_else(seed):
    shape = random_outline(seed, ["", "", "a.", "a.inner.", "b."])
    folded = set(random.Random(seed).sample(sorted(shape.groups), min(seed % 2, len(shape.groups))))
    nodes = lay_out(compose(shape, folded)).nodes
    for outer, inner in itertools.permutations(nodes.values(), 2):
        if outer.item.id in shape.ancestors(inner.item):
            assert outer.x <= inner.x <= inner.x + inner.width <= outer.x + outer.width
            assert outer.y + 25 <= inner.y <= inner.y + inner.height <= outer.y + outer.height
        elif inner.item.id not in shape.ancestors(outer.item):
            assert not overlap(outer, inner)


@pytest.mark.parametrize("seed", range(40))
def test_edges_run_left_to_right_and_round_other_tasks(seed):
    drawing = lay_out(compose(random_outline(seed, [""])))
    for ends, curve in drawing.curves.items():
        assert curve[0][0] < curve[-1][0]
        for (x0, y0), (x1, y1) in itertools.pairwise(curve):
            for x, y in ((x0 + (x1 - x0) * step / 20, y0 + (y1 - y0) * step / 20) for step in range(21)):
                inside = [n for n in drawing.nodes.values() if 0 < x - n.x < n.width and 0 < y - n.y < n.height]
                assert {node.item.id for node in inside} <= set(ends)


def test_a_chain_is_one_straight_line():
    drawing = lay_out(compose(outline(list(itertools.pairwise("abcdef")))))
    assert {node.y for node in drawing.nodes.values()} == {0}


def test_a_long_label_keeps_both_ends_and_fits():
    name = "load_" + "warehouse_" * 20 + "eu"
    node = lay_out(compose(outline([], [name]))).nodes[name]
    assert node.text.startswith("load_") and node.text.endswith("_eu")
    assert TEXT_LEFT + text_width(node.text, TITLE_SIZE, bold=True) < node.width < 300


def test_folding_a_group_keeps_its_outside_edges_even_when_they_loop():
    folded = compose(outline([("g.a", "g.b"), ("g.a", "x"), ("x", "g.b")]), {"g"})
    assert set(folded.edges) == {("g", "x"), ("x", "g")}
    assert folded.items["g"].detail == "2 tasks"
    assert set(lay_out(folded).curves) == set(folded.edges)


def test_focus_keeps_one_side_of_a_task_and_says_so():
    shape = outline([("a", "b"), ("b", "c"), ("a", "d")])
    assert set(compose(shape, focus=("b", "downstream")).items) == {"b", "c"}
    upstream = compose(shape, focus=("b", "upstream"))
    assert set(upstream.items) == {"a", "b"}
    assert "2 of 4 tasks" in upstream.notice


def test_all_to_all_edges_meet_in_a_junction():
    edges = [(f"a{i}", f"b{j}") for i in range(100) for j in range(100)]
    drawn = compose(outline(edges))
    assert (len(drawn.shown_as), len(drawn.edges)) == (200, 200)


def test_a_large_dag_opens_folded_and_says_so():
    drawn = compose(outline([(f"g{g}.t{i}", f"g{g}.t{i + 1}") for g in range(20) for i in range(49)]))
    assert len(drawn.items) == 20
    assert "1,000 tasks" in drawn.notice and "folded" in drawn.notice


def test_a_large_dag_without_groups_is_cut_round_the_task_asked_for():
    shape = outline([(f"t{i}", f"t{i + 1}") for i in range(4999)])
    assert "t0" in compose(shape).items
    drawn = compose(shape, around="t4000")
    assert {"t3950", "t4000", "t4050"} <= set(drawn.items)
    assert f"{scene.WINDOW} of 5,000 tasks" in drawn.notice
    assert len(drawn.cut) == 2


def test_a_dense_dag_is_cut_to_a_drawable_number_of_edges():
    drawn = compose(outline([(f"t{i}", f"t{j}") for i in range(200) for j in range(i + 1, 200)]))
    assert 0 < len(drawn.edges) <= scene.MAX_EDGES
    assert drawn.notice


def test_text_stays_text_in_the_picture():
    nasty = '</text><script>"&\x00\x1b[31m'
    shape = outline([("a", "b")], labels={("a", "b"): nasty})
    shape.tasks["a"] = shape.tasks["a"]._replace(label=nasty, detail=nasty)
    drawn = compose(shape)
    picture = ElementTree.fromstring(graph_svg(drawn, lay_out(drawn), {}, nasty, [nasty]))
    assert [element.text for element in picture.iter()].count('</text><script>"&') == 6
    assert not [element for element in picture.iter() if "script" in element.tag]


def test_the_tree_writes_each_task_once_after_all_it_waits_for():
    shape = outline([("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")], labels={("a", "c"): "else"})
    assert tree(shape, {"a": status_of({"success": 1}, ["stale"]), "b": status_of({"failed": 1})}).splitlines() == [
        "✓ a  (@task · stale)",
        "├─ ✗ b  (@task · failed)",
        "│  └─ → d",
        "└─ [else] ○ c  (@task)",
        "   └─ ○ d  (@task)",
    ]


def test_the_tree_of_a_long_chain_stays_narrow_and_complete():
    lines = tree(outline([(f"t{i}", f"t{i + 1}") for i in range(4999)]), {}, most=None).splitlines()
    assert sum("○" in line for line in lines) == 5000
    assert max(map(len, lines)) < 80
