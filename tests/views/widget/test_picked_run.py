"""Which run the graph shows, and what its buttons do to that run."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from flownb import DAG, task
from flownb.store.database import open_store
from flownb.views.widget import live
from tests.browser import until
from tests.views.widget.test_widget import classes, close_views, do, html  # noqa: F401

BROKEN = Path("broken")


def hourly(offset=0):
    with DAG("hourly", schedule="@hourly", start_date=datetime(2025, 1, 1, tzinfo=UTC), params={"n": 1}) as dag:

        @task
        def extract():
            return [1, 2, 3]

        @task
        def load(x, logical_date):
            if (x, logical_date.hour) == (2, 5) and os.path.exists("broken"):
                raise ValueError("bad row")

        task(lambda: offset, task_id="aside")()
        load.expand(x=extract()) >> task(lambda: None, task_id="report")()
    return dag


@pytest.fixture(autouse=True)
def five_is_bad(home):
    BROKEN.touch()


def ended(dag, when):
    until(lambda: not open_store().runs(state="running"))
    live.refresh()
    return dag.get_run(logical_date=when)


def test_a_picked_run_stays_through_an_edit_and_only_its_failed_instances_run_again():
    dag = hourly()
    dag.backfill("2025-03-10T04:00", "2025-03-10T06:00", progress=False)
    view = dag.graph()
    do(view, "show_run", run=dag.get_run(logical_date="2025-03-10T05:00").record.key, task="load")
    assert "load[1]" in html(view) and "fnb-log" in html(view) and "bad row" in html(view)

    BROKEN.unlink()
    dag = hourly(offset=1)
    assert dag.graph() is view and "failed" in classes(view)["load"] and "stale" in classes(view)["aside"]
    do(view, "run_from")
    run = ended(dag, "2025-03-10T05:00")
    assert run.state == "success" and [each.try_number for each in run.records("load")] == [1, 2, 1]
    assert "05:00" in html(view) and "stale" in classes(view)["aside"]


def test_a_passing_test_does_not_hide_a_failed_run():
    dag = hourly()
    dag.run("2025-03-10T05:00")
    view = dag.graph()
    BROKEN.unlink()
    dag.test_task("load")
    assert {"success", "tested"} <= classes(view)["load"]
    assert "failed" in view.children[0].title and "Resume" in view.children[0].actions
    assert "Run: failed" in repr(view) and "Tested since: load" in repr(view)
    dag.test_task("extract", "2025-03-11T00:00")
    assert "none" in classes(view)["load"] and "The latest run, of 2025-03-10 05:00, failed." in html(view)


def test_a_cleared_run_reads_as_cleared_and_its_duration_leaves_out_the_pause():
    dag = hourly()
    run = dag.run("2025-03-10T04:00")
    first_end = run.end_date
    assert "cleared" in run.clear("report").summary() and "cleared" in html(dag.graph())
    do(dag.graph(), "resume")
    assert ended(dag, "2025-03-10T04:00").state == "success" and run.start_date > first_end


def test_a_click_from_before_the_last_run_started_is_not_carried_out():
    dag = hourly()
    view = dag.graph()
    do(view, "tap", key="extract")
    for _ in range(2):
        do(view, "run_until", starts=0)
    assert len(dag.runs) == 1 and "was not carried out" in html(view)
    dag.get_run().wait()


def test_the_form_starts_a_manual_run_and_remembers_it():
    dag = hourly()
    view = dag.graph()
    do(view, "panel", name="Run")
    do(view, "submit", fields=[("date", "2025-03-10"), ("time", "07:30"), ("manual", "on"), ("param n", "4")])
    run = ended(dag, "2025-03-10T07:30")
    assert (run.run_type, run.conf) == ("manual", {"n": 4})
    do(view, "panel", name="Run")
    assert all(part in html(view) for part in ('value="07:30"', 'name="manual" checked', 'value="4"'))


def test_the_grid_is_in_date_order_and_every_run_can_be_reached():
    dag = hourly()
    dag.backfill("2025-03-11T00:00", "2025-03-11T20:00", progress=False)
    dag.backfill("2025-03-10T10:00", "2025-03-10T23:00", progress=False)
    dag.run("2025-03-11T20:00")
    view = dag.grid()

    def labels():
        return re.findall(r'rotate\(-90\)">([^<]*)', view.children[0].chart)

    assert labels()[-2:] == ["03-11 20:00", "03-11 20:00 #2"] and labels() == sorted(set(labels()))
    assert "Showing 30 runs: there are older ones." in html(view) and "there are older ones" in repr(view)
    do(view, "turn", until=re.search(r'data-until="(\d+)" data-same="older"', html(view))[1])
    assert labels() == [f"03-10 {hour}:00" for hour in range(10, 16)]
    do(view, "find_run", fields=[("when", "2025-03-11T19:10")])
    assert "03-11 19:00" in labels() and "2025-03-11 19:00" in view.children[0].title
