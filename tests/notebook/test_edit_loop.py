"""One task at a time, and what counts as stale."""

import json

import pytest

from tests.kernel import Kernel
from tests.notebook.conftest import HELPERS

SALES = """
%%dag sales --schedule @daily --start 2025-01-01 --param scale=1
@task
def extract(ds):
    ran("extract")
    return [1, 2, int(ds[-2:])]

@task
def clean(rows):
    ran("clean")
    return [n for n in rows if n >= LEAST]

@task
def total(rows, params):
    ran("total")
    return sum(rows) * params["scale"]

total(clean(extract()))
"""
DAY = "'2025-03-10'"


@pytest.fixture
def sales(kernel, ran):
    """After one whole run."""
    kernel.run("LEAST = 2")
    kernel.run(SALES, cell="dag")
    kernel.run(f"run = sales.run({DAY})")
    ran()
    return kernel


def test_it_runs_only_the_task_on_stored_outputs_and_shows_their_age(sales, ran):
    sales.run(SALES.replace("sum(rows)", "max(rows)"), cell="dag")
    shown = sales.run("ti = sales.test_task('total')\nti").text
    assert sales.value("ti.output, ti.state == 'success', len(sales.runs)") == (10, True, 1)
    assert ran() == ["total"]
    assert " s ago" in shown


@pytest.mark.parametrize("other", ["'2025-03-11'", f"{DAY}, {{'scale': 2}}", f"{DAY} + 'T06:00', manual=True"])
def test_another_date_or_conf_has_no_outputs_yet(sales, ran, other):
    shown = sales.fail(f"sales.test_task('total', {other})")
    assert "total needs the output of clean, which has not run for 2025-03-1" in shown
    assert "upstream=True)" in shown
    assert ran() == []
    sales.run(f"sales.test_task('total', {other}, upstream=True)")
    assert ran() == ["extract", "clean", "total"]


def test_upstream_runs_just_what_is_stale(sales, ran):
    sales.run("LEAST = 3")
    assert "which is stale: LEAST changed" in sales.fail("sales.test_task('total')")
    assert sales.value("sales.stale_tasks()") == {
        "clean": "is stale: LEAST changed",
        "total": "follows clean, which is not fresh",
    }
    assert sales.value("sales.test_task('total', upstream=True).output") == 10
    assert (ran(), sales.value("sales.stale_tasks()")) == (["clean", "total"], {})


def test_changed_runs_only_the_stale_part(sales, ran):
    sales.run(SALES.replace('    ran("extract")', '    # a comment\n\n    ran("extract")'), cell="dag")
    sales.run("sales.run(changed=True)")
    assert ran() == []
    sales.run(SALES.replace(">=", ">"), cell="dag")
    sales.run("run = sales.run(changed=True)")
    assert ran() == ["clean", "total"]
    assert sales.value("[r.origin for r in run.records()], run.output('extract')") == (
        ["reused", None, None],
        [1, 2, 10],
    )
    sales.run("%flow run --refresh clean")
    assert ran() == ["clean", "total"]


def test_a_result_is_stale_once_its_upstream_has_run_again(sales, ran):
    sales.run("%flow test extract")
    assert "extract has run again since" in sales.fail("%flow test total")
    sales.run("%flow test total --refresh extract")
    assert ran() == ["extract", "extract", "clean", "total"]


def test_a_new_default_stales_only_the_tasks_that_read_params(sales):
    sales.run(SALES.replace("scale=1", "scale=2"), cell="dag")
    assert sales.value("sales.stale_tasks()") == {"total": "is stale: its params changed"}


def test_variables_connections_and_template_files_count(kernel, tmp_path):
    (tmp_path / "job.sh").write_text("echo one\r\n")
    kernel.run("%env AIRFLOW_CONN_SHOP=postgres://me:first-secret@one/db")
    kernel.run("""
        %%dag d
        from flownb import BaseHook, Variable
        task(lambda: Variable.get("region", "eu"), task_id="variable")()
        task(lambda: BaseHook.get_connection("shop").host, task_id="connection")()
        BashOperator(task_id="file", bash_command="job.sh")
        BashOperator(task_id="template", bash_command="echo {{ var.value.get('region', '') }}")
    """)
    kernel.run("%flow run")
    kernel.run("%env AIRFLOW_CONN_SHOP=postgres://me:other-secret@one/db")
    assert kernel.value("d.stale_tasks()") == {}
    (tmp_path / "job.sh").write_text("echo two")
    kernel.run("%env AIRFLOW_CONN_SHOP=postgres://me:other-secret@two/db\nVariable.set('region', 'us')")
    assert kernel.value("d.stale_tasks()") == {
        "variable": "is stale: the variable region changed",
        "connection": "is stale: the connection shop changed",
        "file": "is stale: the file job.sh changed",
        "template": "is stale: the variable region changed",
    }


def test_what_cannot_be_compared_counts_as_changed(sales):
    sales.run("import sqlite3\ndb = sqlite3.connect(':memory:')")
    sales.run(SALES.replace('ran("extract")', "db.execute('select 1')"), cell="dag")
    sales.run("%flow run")
    assert "it uses db, a Connection, and flownb can't tell" in sales.fail("%flow test clean")
    sales.run("%flow test clean --upstream")


def test_a_mock_is_marked_and_never_reused_as_real(kernel, ran):
    kernel.run("LEAST = 2")
    kernel.run(SALES)
    assert "mocked" in kernel.run("sales.run(mock={'extract': [5]})").text.lower()
    assert "extract, which has not run" in kernel.fail("sales.test_task('total')")
    assert "has not run" in kernel.fail("sales.test_task('clean')")
    assert "mocked" in kernel.run("ti = sales.test_task('total', mock={'clean': [7]})\nti").text.lower()
    assert (kernel.value("ti.output"), ran()) == (7, ["clean", "total", "total"])
    kernel.run("sales.run(changed=True)")
    assert ran() == ["extract", "clean", "total"]


def test_inputs_stand_in_for_upstream_and_the_result_is_not_reused(sales, ran):
    assert sales.value("sales.test_task('total', '2025-03-11', inputs={'rows': [4, 5]}).output") == 9
    sales.run(f"%flow test clean --date {DAY} --input rows=[9]")
    assert "hand-made" in sales.fail("%flow test total")
    assert "Did you mean 'rows'" in sales.fail("sales.test_task('total', inputs={'row': []})")
    assert ran() == ["total", "clean"]


PULLS = """
%%dag d
def helper(ti):
    return ti.xcom_pull("source", key="k")

source = task(lambda: 1, task_id="source")()
source >> task(lambda ti: ran("direct") or ti.xcom_pull("source"), task_id="direct")()
source >> task(lambda ti: [helper(ti), ran("hidden")], task_id="hidden")()
both = "echo {{ ti.xcom_pull('source') }} {{ ti.xcom_pull('source', key='k') }}"
source >> BashOperator(task_id="shell", bash_command=both)
source >> BashOperator(task_id="after", bash_command="echo {{ ti.task_id }}")
task(lambda ti: ti.xcom_pull("sorce"), task_id="typo")()
"""


def test_a_pull_needs_its_upstream_but_a_mere_edge_does_not(kernel, ran):
    kernel.run(PULLS)
    for name in ("direct", "hidden", "shell"):
        assert f"{name} needs the output of source" in kernel.fail(f"%flow test {name}")
    assert ran() == []
    assert "It follows source" in kernel.run("%flow test after").text
    assert kernel.value("d.test_task('after').rendered") == {"bash_command": "echo after"}
    assert kernel.value("d.test_task('after', inputs={'bash_command': 'echo hi'}).output") == "hi"


def test_a_pull_from_an_unknown_task_gives_none_and_a_hint(kernel):
    kernel.run(PULLS)
    assert "Did you mean 'source'" in kernel.run("ti = d.test_task('typo')\nti").text
    assert kernel.value("ti.output, ti.failed") == (None, False)


def test_xcoms_answer_pulls_by_hand_or_from_airflows_json(kernel, tmp_path):
    kernel.run(PULLS)
    assert kernel.value("d.test_task('shell', xcoms={'source': 'a', ('source', 'k'): 'b'}).output") == "a b"
    entry = {"dag_id": "d", "task_id": "source", "map_index": -1, "logical_date": None}
    reply = {"xcom_entries": [{**entry, "key": "return_value", "value": 5}, {**entry, "key": "k", "value": "x"}]}
    (tmp_path / "reply.json").write_text(json.dumps(reply), encoding="utf-8-sig")
    assert "5 x" in kernel.run("%flow test shell --xcoms reply.json").text
    assert "Did you mean 'source'" in kernel.fail("d.test_task('shell', xcoms={'sorce': 1})")
    assert "has not run" in kernel.fail("%flow test direct")


MAPPED = """
%%dag d
@task
def double(n, k):
    ran(str(n))
    return n * k

task(lambda rows: sum(rows), task_id="total")(double.partial(k=2).expand(n=task(lambda: [1, 2, 3], task_id="items")()))
"""


def test_map_index_picks_one_instance(kernel, ran):
    kernel.run(MAPPED)
    assert kernel.value("d.test_task('double', map_index=1, upstream=True).output") == 4
    assert "has not run" in kernel.fail("%flow test total")
    assert kernel.value("d.test_task('double').output") == [2, 4, 6]
    kernel.run("%flow test double --map-index 0")
    assert kernel.value("d.test_task('total').output") == 12
    assert ran() == ["2", "1", "2", "3", "1"]
    assert "0 to 2" in kernel.fail("%flow test double --map-index 3")
    assert "not mapped" in kernel.fail("%flow test total --map-index 0")
    assert kernel.value("d.task_inputs('double', map_index=2)") == {"n": 3, "k": 2}
    assert kernel.value("d.test_task('double', inputs={'n': 10, 'k': 3}).output") == 30
    assert kernel.value("d.test_task('double', xcoms={'items': [7, 8]}, map_index=1).output") == 16
    assert kernel.value("d.test_task('total', xcoms={'double': [7, 8]}).output") == 15


def test_a_branch_that_was_not_taken_is_reused_as_skipped(kernel, ran):
    kernel.run("WAY = 'left'")
    kernel.run("""
        %%dag d
        left, right = (task(lambda ti: ran(ti.task_id), task_id=name)() for name in ("left", "right"))
        task.branch(lambda: WAY, task_id="choose")() >> [left, right]
        [left, right] >> task(lambda: ran("join"), task_id="join", trigger_rule="none_failed")()
    """)
    kernel.run("d.run()\nrun = d.run(changed=True)\nrun = d.run(changed=True)")
    assert (ran(), kernel.value("str(run.get_task_instance('right').state)")) == (["left", "join"], "skipped")
    kernel.run("WAY = 'right'\nd.run(changed=True)")
    assert ran() == ["right", "join"]
    kernel.run("%flow test left")
    assert ran() == ["left"]


def test_when_upstream_fails_the_task_does_not_run(sales, ran):
    sales.run("LEAST = None")
    assert "clean failed first: TypeError" in sales.fail("%flow test total --upstream")
    assert ran() == ["clean"]
    assert "[1, 2, 10]" in sales.run("%flow debug", typed=["u", "p rows", "q"]).text


def test_a_test_tries_once_and_calls_no_callback(kernel, ran):
    kernel.run("page = lambda context: ran('page')")
    kernel.run("%%dag d\ntask(lambda: ran('try') or 1 / 0, task_id='a', retries=3, on_failure_callback=page)()")
    assert kernel.value("d.test_task('a').error") == "ZeroDivisionError: division by zero"
    assert ran() == ["try"]


def test_results_outlive_the_kernel(tmp_path, ran):
    def start(source):
        for cell in ("%load_ext flownb", HELPERS, "LEAST = 2", source):
            kernel.run(cell)

    broken = SALES.replace("sum(rows)", "rows[9]")
    with Kernel(tmp_path) as kernel:
        start(broken)
        kernel.fail(f"%flow run --date {DAY}")
        kernel.restart()
        start(broken)
        assert "[2, 10]" in kernel.run("%flow debug", typed=["p rows", "q"]).text
        kernel.run(SALES)
        ran()
        assert kernel.value(f"sales.test_task('total', {DAY}).output") == 12
        kernel.run("%flow resume")
        kernel.run("%flow clear clean\n%flow resume")
        assert ran() == ["total", "total", "clean", "total"]


@pytest.mark.parametrize(
    "change",
    [
        "LIMITS['least'] = 3",
        "LIMITS = {'least': 3}",
        "def helper(): return 0",
        "len = max",
        "d['a'].op_kwargs['rows'].append(1)",
        "d['a'].op_kwargs = {'rows': __import__('numpy').ones(2)}",
        "d['a'].python_callable.__defaults__ = (2,)",
        "d['a'].python_callable.__code__ = (lambda rows, k: 0).__code__",
        "d['start'] >> d['a']",
        "d.render_template_as_native_obj = True",
    ],
)
def test_a_change_shows_although_the_task_was_found_fresh_just_before(kernel, change):
    kernel.run("""
        %%dag d
        LIMITS = {"least": 2}
        def helper(): return LIMITS["least"]
        EmptyOperator(task_id="start")
        task(lambda rows, k=1: len(rows) * helper() * k, task_id="a")(rows=[1])
    """)
    kernel.run("%flow run")
    assert kernel.value("d.stale_tasks(), d.stale_tasks()") == ({}, {})
    kernel.run(change)
    assert "a" in kernel.value("d.stale_tasks()")


def test_a_pull_from_far_upstream_is_answered(kernel):
    kernel.run("%%dag d\nf = task(lambda ti: ti.xcom_pull('f') or 5, task_id='f')\nf() >> f() >> f() >> f()")
    assert kernel.value("d.test_task('f__3', upstream=True).output, d.test_task('f__3').output") == (5, 5)


def test_a_reused_short_circuit_still_cuts_off_a_new_task(kernel, ran):
    kernel.run(
        "%%dag d\ngate = task.short_circuit(lambda: False, task_id='gate')()\ngate >> EmptyOperator(task_id='a')"
    )
    kernel.run("%flow run")
    assert kernel.value("d.stale_tasks()") == {}
    kernel.run("%%task new --after gate\nran('new')")
    kernel.run("%flow run --changed")
    assert ran() == []


def test_the_fix_in_a_refusal_runs_as_it_is(sales):
    sales.run("pipeline = sales\ndel sales")
    fix = sales.fail("pipeline.test_task('total', '2025-03-11', {'scale': 2})").partition("Run it too: ")[2]
    assert sales.value(f"{fix.splitlines()[0]}.output") == 26


@pytest.mark.parametrize(
    ("imports", "call", "again"),
    [
        ("import prices", "prices.vat()", "import prices"),
        ("from prices import vat", "vat()", "from prices import vat"),
        ("from shop import total", "total()", "from shop import total"),
        ("import prices", "prices.vat()", "import importlib; importlib.reload(prices)"),
        ("import prices; del prices", "import prices; return prices.vat()", "import prices"),
    ],
)
def test_an_edited_module_never_runs_its_old_code(tmp_path, imports, call, again):
    (tmp_path / "prices.py").write_text("def vat(): return 1")
    (tmp_path / "shop.py").write_text("from prices import vat\ndef total(): return vat()")
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb\nfrom flownb import task")
        kernel.run(imports, cell="imports")
        kernel.run(f"%%dag d\n@task\ndef t():\n    {call if 'return' in call else f'return {call}'}\nt()", cell="dag")
        (tmp_path / "prices.py").write_text("# The rate.\ndef vat(): return 1")
        assert kernel.value("d.run().output('t')") == 1
        (tmp_path / "prices.py").write_text("def vat(): return 2")
        for attempt in ("d.run()", "d.test_task('t')"):
            assert "prices.py was edited after it was imported" in kernel.fail(attempt)
        kernel.run(again, cell="imports")
        assert kernel.value("list(d.stale_tasks())") == ["t"]
        assert kernel.value("[d.run(executor=e).output('t') for e in ('kernel', 'subprocess')]") == [2, 2]
