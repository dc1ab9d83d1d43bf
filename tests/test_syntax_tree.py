import ast
from pathlib import Path

import flownb
from flownb import syntax_tree

UNUSUAL = """
async def f(a, /, b: int = 1, *c, d, e=2, **g) -> None:
    global h
    async with x as (y, *z), w:
        del y[1:2, ...], z.a
    match {**a, 1: b}:
        case {"k": [P(1, q=r) as s, *t], **u} | None if not s < 1 <= t:
            raise E from (lambda i=f"{a!r:{b}}": (yield))
    try:
        assert [j async for j in (k := 1) if j], b"m"
    except* E as n:
        from . import o as p
"""


def test_walk_gives_the_nodes_of_the_standard_one_in_its_order():
    sources = [UNUSUAL, *(path.read_text() for path in (Path(flownb.__file__).parent / "source").glob("*.py"))]
    for tree in map(ast.parse, sources):
        expected = [node for node in ast.walk(tree) if not isinstance(node, ast.expr_context)]
        assert list(syntax_tree.walk(tree)) == expected
