import pytest

FETCH = """
%%task fetch
ran("fetch")
df = pd.DataFrame({"n": [1, None, 3]})
scratch = open("ran.txt")
"""


@pytest.fixture
def kernel(kernel):
    kernel.run("import pandas as pd", cell="imports")
    kernel.run("%dag sales --schedule @daily --start 2025-01-01", cell="dag")
    kernel.run(FETCH, cell="fetch")
    return kernel


def test_defining_runs_nothing_and_shared_variables_become_xcoms_and_edges(kernel, ran):
    assert "takes df from fetch" in kernel.run("%%task clean --retries 2\ndf = df.dropna()", cell="clean").text
    kernel.run("%%task total --out total\ntotal = f'{ds} {df.n.sum()}'", cell="total")
    assert ran() == []
    kernel.run("run = sales.run('2025-03-10')")
    assert kernel.value("shape(sales)") == "fetch clean total clean>total fetch>clean"
    assert kernel.value("run.output('total', 'total')") == "2025-03-10 4.0"
    assert set(kernel.value("run.xcoms.key.tolist()")) == {"df", "total", "return_value"}
    assert kernel.value("sales['clean'].retries") == 2


@pytest.mark.parametrize("ids", [True, False])
def test_a_rerun_keeps_its_place_and_gives_the_same_result(kernel, ran, ids):
    kernel.run("%config Flow.autorun = True")
    kernel.run(FETCH, cell="fetch")
    cells = {
        "double": "%%task double\ndf = df * 2\nfloat(df.n.sum())",
        "add": "%%task add\ndf = df + 1\nfloat(df.n.sum())",
    }
    for name, expected in [("double", "8.0"), ("add", "10.0"), ("add", "10.0"), ("double", "8.0"), ("double", "8.0")]:
        assert kernel.run(cells[name], cell=name if ids else None).displays[-1]["text/plain"] == expected
    assert kernel.value("shape(sales)") == "fetch double add double>add fetch>double"
    assert ran() == ["fetch"]


def test_inputs_come_from_the_store_and_variables_are_left_to_explore(kernel):
    kernel.run("%flow test fetch")
    kernel.run("df = 'something else'")
    kernel.run("%%task count --run\nrows = len(df)\nrows;", cell="count")
    assert kernel.value("(rows, df.shape)") == (3, (3, 1))


def test_run_shows_plots(kernel):
    kernel.run("%flow test fetch")
    shown = kernel.run("%%task plot --run\ndf.plot();", cell="plot")
    assert any("image/png" in data for data in shown.displays)


def test_no_task_can_use_a_variable_that_was_left_to_explore(kernel):
    kernel.run("%%task first --run\nlimit = 5", cell="first")
    kernel.run("def helper():\n    return limit")
    assert "left it there to explore" in kernel.fail("%%task second --run\nhelper()", cell="second")
    kernel.fail("%flow run")
    kernel.run("limit = 5")
    kernel.run("%flow run")


def test_run_does_not_overwrite_what_tasks_read_from_the_notebook(kernel):
    kernel.run("rate, limit = 2, 10")
    kernel.run("%%task uses\nprint(rate)", cell="uses")
    for _ in range(2):
        shown = kernel.run("%%task sets --run\nrate = 5\nlimit = limit * 2\nlimit", cell="sets")
        assert shown.displays[-1]["text/plain"] == "20"
    assert "keeps its own rate" in shown.text
    assert kernel.value("rate") == 2


def test_what_cannot_be_stored_fails_only_once_it_is_read_and_gets_a_hint(kernel):
    kernel.run("%%task pick\ngroups = df.groupby('n')", cell="pick")
    kernel.run("%flow test pick --upstream")
    assert "%%task pick --append" in kernel.run("%%task use\nprint(groups)", cell="use").text
    assert "%%task pick --append" in kernel.fail("%flow run")


@pytest.mark.parametrize("change", ["df['m'] = 1", "df.columns = ['m']", "df.rename(columns={'n': 'm'}, inplace=True)"])
def test_a_change_in_place_produces_the_name(kernel, change):
    kernel.run(f"%%task change\n{change}", cell="change")
    kernel.run("%%task read\nassert 'm' in df", cell="read")
    kernel.run("%flow run")


def test_any_other_change_fails_if_a_later_task_would_miss_it(kernel):
    kernel.run("%%task change\ndf.insert(0, 'm', 1)", cell="change")
    kernel.run("%flow run")
    assert "--out df" in kernel.run("%%task read\nprint(list(df))", cell="read").text
    assert "--out df" in kernel.fail("%flow test read")
    assert "change changes df in place" in kernel.fail("%flow run --changed")
    assert (
        "read now takes df from change"
        in kernel.run("%%task change --out df\ndf.insert(0, 'm', 1)", cell="change").text
    )
    assert "['m', 'n']" in kernel.run("%flow run").text


def test_changing_a_notebook_variable_for_another_task_is_called_out(kernel):
    kernel.run("settings = {}")
    kernel.run("%%task a\nsettings['x'] = 1", cell="a")
    assert "--out settings" in kernel.run("%%task b\nprint(settings)", cell="b").text
    kernel.run("%%task a --out settings\nsettings['x'] = 1", cell="a")
    assert kernel.value("sales['b'].upstream_task_ids") == {"a"}


def test_after_adds_an_edge_and_chooses_the_producer(kernel):
    kernel.run("%%task report\nprint(len(df), extra)", cell="report")
    assert "--after clean" in kernel.run("%%task clean\ndf, extra = df.dropna(), 'x'", cell="clean").text
    kernel.run("%%task report --after clean\nprint(len(df), extra)", cell="report")
    kernel.run("%%task notify --bash --after report\necho sent {{ ds }}", cell="notify")
    shown = kernel.run("%flow run --date 2025-03-10").text
    assert "2 x" in shown
    assert "sent 2025-03-10" in shown
    assert "Did you mean 'fetch'" in kernel.fail("%%task x --after fecth\npass")
    assert "would close a cycle" in kernel.fail(FETCH.replace("fetch\n", "fetch --after notify\n", 1), cell="fetch")
    assert kernel.value("shape(sales)") == "fetch report clean notify clean>report fetch>clean report>notify"


def test_a_cell_stays_with_its_dag_when_another_is_declared(kernel):
    kernel.run("%dag other", cell="other")
    kernel.run("%%task b\npass", cell="b")
    kernel.run("%%task c --dag sales\npass", cell="c")
    kernel.run(FETCH, cell="fetch")
    assert kernel.value("(sales.task_ids, other.task_ids)") == (["fetch", "c"], ["b"])


def test_a_plain_cell_that_becomes_a_task_keeps_its_place(kernel):
    kernel.run("x = 1", cell="one")
    kernel.run("y = x", cell="two")
    kernel.run("%%task two\ny = x", cell="two")
    assert "two now takes x from one" in kernel.run("%%task one\nx = 1", cell="one").text


def test_task_cells_run_in_a_subprocess(kernel):
    kernel.run("factor = 3")
    kernel.run("%%task total --out total\nfactor = factor + 1\ntotal = float(df.n.sum()) * factor", cell="total")
    kernel.run("%flow run --executor subprocess --workers 1")
    assert kernel.value("sales.get_run().output('total', 'total')") == 16


def test_resume_reruns_a_cell_whose_variable_is_newly_read(kernel):
    kernel.run("%%task a\nx, y = 1, 2", cell="a")
    kernel.run("%%task b\nx / 0", cell="b")
    kernel.fail("%flow run")
    kernel.run("%%task b\nprint(x / y)", cell="b")
    assert "0.5" in kernel.run("%flow resume").text


def test_a_secret_is_not_stored_as_a_spare(kernel):
    kernel.run("%%task a --run\npassword, plain = 'hunter2', 1", cell="a")
    assert kernel.value("sales.test_task('a').output") == {"plain": 1}


def test_a_reused_test_has_the_xcoms_of_a_whole_run(kernel):
    kernel.run("%%task a --run\nx, y = 1, 2", cell="a")
    kernel.run("%%task b --run\nz = x", cell="b")
    tables = [f"sales.run(changed={changed}).xcoms.iloc[:, :4].values.tolist()" for changed in (True, False)]
    assert (
        kernel.value(tables[0]) == kernel.value(tables[1]) == [["a", -1, "x", 1], ["a", -1, "return_value", {"x": 1}]]
    )


def test_a_secret_that_a_cell_shows_is_masked(kernel):
    kernel.run("%env AIRFLOW_CONN_API=http://me:very-secret-word@host")
    assert "very-secret-word" not in kernel.run("%%task a --run\nconn.api.password", cell="a").text


def test_debug_opens_in_the_failed_frame(kernel):
    kernel.run("%flow test fetch")
    shown = kernel.fail("%%task bad --run\nsize = len(df) * 111\ndf.missing", cell="bad")
    assert "----> 3 df.missing" in shown
    assert "flownb/" not in shown
    assert "333" in kernel.run("%flow debug", typed=["p size", "q"]).text


def test_breakpoint_stops_in_a_task(kernel):
    shown = kernel.run(
        "%%task stop --run\nsize = 4 * 111\nbreakpoint()\ndone = True", cell="stop", typed=["p size", "c"]
    )
    assert "444" in shown.text
    assert kernel.value("done")


def test_inputs_puts_a_tasks_arguments_in_the_notebook(kernel):
    kernel.run("""
        %%dag other --schedule @daily --start 2025-01-01
        @task
        def extract():
            return [1, 2]
        @task
        def total(rows, ds, scale=3):
            ran("total")
        total(extract())
    """)
    assert "--upstream" in kernel.fail("%flow inputs total --date 2025-03-10")
    kernel.run("%flow inputs total --upstream")
    assert kernel.value("(rows, ds, scale, open('ran.txt', 'a+').tell())") == ([1, 2], "2025-03-10", 3, 0)


def test_a_pull_finds_only_what_a_whole_run_would_store(kernel):
    kernel.run("%%task a --run\nx, y = 1, 2\nti.xcom_push('y', 20)", cell="a")
    pulls = "echo {{ ti.xcom_pull('a', key='x') }} {{ ti.xcom_pull('a', key='y') }}"
    shown = kernel.run(f"%%task b --bash --after a --run\n{pulls}", cell="b").text
    assert "None 20" in shown
    assert "give a --out x" in shown


def test_a_task_cell_is_mocked_by_its_variables(kernel, ran):
    kernel.run("%%task count --out n\nn = len(df)", cell="count")
    for given in ("mock={'fetch': [1, 2]}", "mock={'fetch': {'df': [1, 2]}}", "xcoms={'fetch': [1, 2]}"):
        assert kernel.value(f"sales.test_task('count', {given}).output") == {"n": 2}
    assert ran() == []


def test_an_earlier_cell_that_takes_over_a_task_is_wired_in_its_own_place(kernel):
    kernel.run("pass", cell="early")
    kernel.run("%%task clean\ndf = df.dropna()", cell="clean")
    kernel.run("%%task show\nprint(df)", cell="late")
    assert "takes df from fetch" in kernel.run("%%task show\nprint(df)", cell="early").text
