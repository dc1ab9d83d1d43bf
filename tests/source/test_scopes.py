import ast

import pytest

from flownb.source.scopes import analyse


def names(source):
    return analyse(ast.parse(source).body)


@pytest.mark.parametrize(
    ("source", "reads", "assigned"),
    [
        ("df = df.dropna()", "df", "df"),
        ("df = load()\ndf = df.dropna()", "load", "df"),
        ("n += 1", "n", "n"),
        ("a, (b, *c) = d", "d", "a b c"),
        ("x: Frame = y\nz: int", "y", "x"),
        ("if a:\n x = 1\ny = x", "a x", "x y"),
        ("if a:\n x = 1\nelse:\n x = 2\ny = x", "a", "x y"),
        ("if a:\n x = 1\nelse:\n raise b\ny = x", "a b", "x y"),
        ("for row in rows:\n last = row\nz = last", "rows last", "row last z"),
        ("try:\n x = a\nexcept E as error:\n x = error\ny = x", "a E", "x y"),
        ("try:\n x = a\nexcept E:\n pass\ny = x", "a E x", "x y"),
        ("with a as f:\n x = f", "a", "f x"),
        ("y = [x * k for x in x]", "x k", "y"),
        ("y = {k: v for k, v in pairs if (last := v)}", "pairs", "y last"),
        ("df = other.apply(lambda row: df.loc[row])", "other df", "df"),
        ("def f(a, b=c):\n t = a\n return t + b + late + out\nlate = 1\nf(1)", "c out", "f late"),
        ("def f():\n return df\ndf = f()", "df", "f df"),
        ("class A(B):\n k = j\n def m(self):\n  return k", "B j k", "A"),
        ("import a.b, c as d\nfrom e import f\na, d, f", "", "a d f"),
        ("x = 1\ndel x, y", "y", ""),
        ("match a:\n case [x, *r]: y = x\n case {'k': y, **m}: pass\n case _: y = 0\nz = y", "a", "x r y m z"),
        ("x = df.query('n > @limit and mail == \"a@b\"')", "df limit", "x"),
        ("x = f'{a:{width}}'", "a width", "x"),
    ],
)
def test_a_name_is_read_when_it_may_not_have_been_bound_yet(source, reads, assigned):
    found = names(source)
    assert (found.reads, found.assigned) == (set(reads.split()), set(assigned.split()))


@pytest.mark.parametrize(
    "source",
    [
        "df['x'] = 1",
        "df.columns = []",
        "df.loc[0, 'x'] += 1",
        "del df['x']",
        "df.dropna(inplace=True)",
        "[df.drop(columns=c, inplace=True) for c in 'ab']",
        "def fix():\n df['x'] = 1\nfix()",
    ],
)
def test_a_change_in_place_is_seen(source):
    assert names(source).changed == {"df"}


def test_other_calls_change_nothing():
    assert not names("df.dropna(inplace=False)\ndef f(df):\n df['x'] = 1").changed
