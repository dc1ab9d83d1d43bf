import ast

import pytest

from flownb.source.scopes import analyse


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("duckdb.sql('select * FROM orders o, \"rates\" as r join\\n(days) on 1')", "orders rates days"),
        ("q = f'select {column} from orders'\ncon.execute(q)", "orders"),
        ("[duckdb.sql(f'from {t}') for t in ['a', 'b']]", "a b"),
        ("cond = 'n > @low'\ndf.query(cond)", "low"),
        ("def fit():\n return smf.ols('y ~ np.log(x)', df)", "y np x"),
        ("dmatrix('x + k')", "x k"),
        ("eval('a + b.c')", "a b"),
        ("'df' in locals()", "df"),
        ("print('read from orders', 'y ~ x', '@low')", ""),
    ],
)
def test_names_in_text_count_where_a_call_may_look_them_up(source, names):
    assert analyse(ast.parse(source).body).text.names() == set(names.split())


def test_sql_names_variables_only_for_a_library_that_looks_there():
    assert not analyse(ast.parse("con.execute('select * from orders')").body).text.names({"sqlite3"})
