"""The commands of the edit loop mean one date and the latest results, in a kernel and after its restart."""

import pytest

from tests.kernel import Kernel

CELLS = {
    "load": "%load_ext flownb\nimport os, time",
    "dag": "%dag sales --schedule @daily --start 2025-01-01 --param n=1",
    "fetch": "%%task fetch\nrows = [int(ds[-2:])] * params['n']",
    "total": "%%task total --out result\nassert ds != '2025-03-02', 'no data'\nresult = sum(rows)",
}


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("commands")) as kernel:
        yield kernel


def define(kernel, **edited):
    for name, source in (CELLS | edited).items():
        kernel.run(source, cell=name)


@pytest.fixture
def kernel(shared_kernel):
    define(shared_kernel)
    return shared_kernel


def test_commands_go_by_the_date_last_worked_on_and_say_so_also_after_a_restart(kernel):
    kernel.run("%flow run --date 2025-03-20")
    kernel.run("%flow backfill --start 2025-03-09 --end 2025-03-10")
    edited = CELLS["total"].replace("sum(rows)", "100 * sum(rows)")
    kernel.run(edited.replace("total", "total --run", 1), cell="total")
    for restart in (False, True):
        if restart:
            kernel.restart()
            define(kernel, total=edited)
        shown = {name: kernel.run(f"%flow {name}").text for name in ("xcom total", "tasks", "stale", "inputs total")}
        assert [name for name, text in shown.items() if "2025-03-10" not in text.splitlines()[0]] == []
        assert shown["xcom total"].startswith("From a test") and shown["xcom total"].endswith(": 1000}\n")
        assert "later tests of total" in shown["tasks"] and "Every task is fresh" in shown["stale"]
        assert kernel.value("rows") == [10]
    assert "2025-03-10" in kernel.run("%flow test total").text
    assert kernel.run("%flow xcom total --date 2025-03-20").text.endswith(": 20}\n")
    assert kernel.run("%flow xcom total --run backfill__2025-03-10T00:00:00+00:00").text.endswith(": 10}\n")


def test_a_test_goes_on_with_the_conf_that_the_other_commands_show(kernel):
    kernel.run("""%flow run --date 2025-03-11 --conf '{"n": 3}'""")
    for command in ("stale", "xcom total", "test total"):
        assert 'with conf {"n": 3}' in kernel.run(f"%flow {command}").text
    assert """--date 2025-03-11T00:00:00+00:00 --conf '{"n": 3}'""" in kernel.fail("%flow test total --conf {}")


def test_debug_finds_the_failure_behind_a_later_test_and_in_the_middle_of_a_backfill(kernel):
    kernel.attempt("%flow backfill --start 2025-03-01 --end 2025-03-03")
    assert "for 2025-03-02" in (text := kernel.run("%flow debug", typed=["p rows", "q"]).text) and "[2]" in text
    kernel.run("%flow test fetch --date 2025-03-02")
    assert "total failed with AssertionError" in kernel.run("%flow debug", typed=["q"]).text
    assert "nothing to debug" in kernel.fail("%flow debug --date 2025-03-03")


def test_hints_are_in_the_syntax_of_their_place(kernel):
    kernel.run("%flow test fetch --date 2025-04-01")
    assert "again: --refresh fetch" in kernel.run("%flow test total").text
    assert 'again: refresh=["fetch"]' in kernel.run("sales.test_task('total')").text
    kernel.run(CELLS["fetch"] + " * 2", cell="fetch")
    cell = CELLS["total"].replace("total", "total --run", 1)
    assert "Run it too: %flow test sales total --upstream" in kernel.fail(cell, cell="total")


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        (
            "sales.run('2025-05-01')",
            'in wait. To resume: sales.get_run("scheduled__2025-05-01T00:00:00+00:00").resume()',
        ),
        ("%flow run --date 2025-05-02", "in wait. To resume: %flow resume --run scheduled__2025-05-02T00:00:00+00:00"),
        ("%flow test wait", "test it again"),
        ("sales.backfill('2025-05-03', '2025-05-04')", "at 0 of 2 dates. To resume, run it again."),
    ],
)
def test_an_interrupt_is_one_line_that_says_how_to_go_on(kernel, source, hint):
    kernel.run("%%task wait\nos.kill(os.getpid(), 2)\ntime.sleep(600)", cell="wait")
    (line,) = kernel.attempt(source).error.splitlines()
    assert line.startswith("Interrupted") and hint in line


def test_open_completes_paths(kernel):
    (kernel.folder / "my-dags").mkdir()
    for name in ("sales-eu.py", "sales.csv"):
        (kernel.folder / "my-dags" / name).touch()
    assert "my-dags/" in kernel.complete("%flow open ")
    (match,) = kernel.complete("%flow open my-dags/sa")
    assert match.endswith("dags/sales-eu.py")
