import pytest

from flownb.model.errors import FlownbError
from flownb.source.magic_lines import parse_task
from flownb.source.task_cells.cell import read_cell
from flownb.source.task_cells.function import call_source, function_source
from flownb.source.task_cells.linking.wiring import wire
from flownb.store.xcom.cell_values import to_xcom


def wired(cells, notebook=()):
    return wire([read_cell(parse_task(line), body) for line, body in cells.items()], notebook)


def test_a_variable_comes_from_the_latest_earlier_cell_and_only_what_is_read_is_stored():
    tasks = wired({"a": "df = 1\nscratch = 2", "b": "df = df + 1", "c": "print(df, ds)", "d": "df = 0"})
    assert [task.inputs for task in tasks.values()] == [{}, {"df": "a"}, {"df": "b"}, {}]
    assert [task.outputs for task in tasks.values()] == [{"df"}, {"df"}, set(), set()]
    assert (tasks["c"].context, tasks["c"].outside) == ({"ds"}, {"print"})


def test_after_chooses_the_producer_even_among_later_cells():
    tasks = wired({"a": "df = 1", "c --after b": "print(df)", "b --after a": "df = df + 1"})
    assert (tasks["c"].inputs, tasks["b"].inputs) == ({"df": "b"}, {"df": "a"})


def test_a_change_in_place_produces_a_tasks_variable_but_not_the_notebooks():
    tasks = wired({"a": "df = {}", "b": "df['x'] = 1\nos.environ['A'] = '1'", "c": "print(df, os)"})
    assert tasks["c"].inputs == {"df": "b"}


def test_a_variable_assigned_on_some_paths_passes_through_on_the_others():
    tasks = wired({"a": "n = 1", "b": "if ds:\n    n = 2", "c": "print(n)"})
    assert (tasks["b"].inputs, tasks["c"].inputs) == ({"n": "a"}, {"n": "b"})
    assert not wired({"a": "n = 1", "b": "if ds:\n    n = 2"})["b"].inputs


def test_an_input_that_a_later_task_reads_too_is_guarded():
    tasks = wired({"a": "rows = []", "b": "rows.append(1)", "c": "print(rows)"})
    assert (tasks["b"].read_later, tasks["c"].read_later) == ({"rows": "c"}, {})


def test_imports_are_repeated_rather_than_passed():
    tasks = wired({"a": "import os.path, json as j\nfrom math import pi", "b": "print(os, j, pi)"})
    assert tasks["b"].imports == {"import os.path", "import json as j", "from math import pi"}
    assert not tasks["b"].inputs


def test_a_notebook_variable_wins_only_over_common_context_names():
    task = wired({"a": "print(conn, ds, var)"}, notebook={"conn", "ds"})["a"]
    assert task.context == {"ds", "var"}


def test_the_function_keeps_comments_and_strings():
    body = '# why\nlimit = limit * 2\nsql = f"""a\n  {ds}\n"""\n\nn = raw + limit'
    tasks = wired({"fetch": "raw = 1", "b --out sql,n": body}, {"limit"})
    source = function_source(tasks["b"], "b", {"limit"})
    namespace = {"limit": 5, "to_xcom": to_xcom}
    exec(source, namespace)
    assert "    # why\n" in source
    assert namespace["b"](raw=1, ds="x") == {"n": 11, "sql": "a\n  x\n"}
    assert call_source(tasks["b"], "b", {"fetch": "fetched"}) == 'b(raw=fetched["raw"])'


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"a": "!ls"}, "--bash"),
        ({"a": "return 1"}, "`return` outside"),
        ({"a": "from os import *"}, "Name the imports"),
        ({"a": "n = 0\ndef f():\n    global n\n    n += 1"}, "global n"),
        ({"a --out tidey": "tidy = 1"}, "Did you mean 'tidy'"),
        ({"a": "if 'df' in globals(): pass"}, "'df' in globals"),
    ],
)
def test_what_a_function_cannot_do_is_refused(cells, message):
    with pytest.raises(FlownbError, match=message):
        wired(cells)
