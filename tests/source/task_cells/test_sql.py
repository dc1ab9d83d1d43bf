"""What the SQL becomes. tests/providers/installed runs it on real databases."""

import ast

import pytest

from flownb.model.errors import FlownbError
from flownb.source.task_cells.sql import python_for


def parts(sql):
    """The statements, and the source of the values."""
    tree = ast.parse(python_for("rows", "db", sql))
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    texts = [call.args[0].value.strip() for call in calls if ast.unparse(call.func) == "sqlalchemy.text"]
    return texts, next((ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Dict)), "")


@pytest.mark.parametrize(
    ("sql", "sent", "values"),
    [
        ("select :a, :a, x::int", "select :a, :a, x::int", "{'a': a}"),
        ("select :ds::date", "select (:ds)::date", "{'ds': ds}"),
        ("select '{{ ds }}'", "select :value_1", "{'value_1': str(ds)}"),
        ("select :params.region", "select :value_1", "{'value_1': params['region']}"),
        ("select {{ macros.ds_add(ds, -1) }}", "select :value_1", "{'value_1': macros.ds_add(ds, -1)}"),
        ("select ' :b;', :a -- :c;\r\n", "select ' \\:b;', :a -- \\:c;", "{'a': a}"),
        ('select $$;"""\\n$$, :a, \'{{1,2}}\'', 'select $$;"""\\n$$, :a, \'{{1,2}}\'', "{'a': a}"),
    ],
)
def test_placeholders(sql, sent, values):
    assert parts(sql) == ([sent], values)


def test_statements_are_split_and_empty_ones_dropped():
    assert parts("delete from t;;\nselect 1; -- done")[0] == ["delete from t", "select 1"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select 1\nfrom sales_{{ ds_nodash }}", "line 2"),
        ("select 'on {{ ds }}'", "never pastes"),
        ("select {% if x %}1{% endif %}", "never pastes"),
        ("select {{ logical_date | ds }}", "can't bind"),
        ("-- nothing", "no statement"),
    ],
)
def test_what_cannot_be_bound_is_refused(sql, message):
    with pytest.raises(FlownbError, match=message):
        python_for("rows", "db", sql)
