from datetime import timedelta

import pytest

from flownb import DAG, EmptyOperator
from flownb.model import dates
from flownb.model.records import RunSetup
from flownb.scheduler.listing import dag_table
from flownb.store import overview, scheduling
from flownb.store.database import open_store
from tests.webserver.clients import add_run, register


def scheduled(dag_id, *states, paused=False, **settings):
    with DAG(dag_id, schedule="@daily", **settings) as dag:
        EmptyOperator(task_id="work")
    register(dag, paused)
    return [add_run(dag_id, state, number) for number, state in enumerate(states)]


def test_the_list_sorts_and_filters_by_state(tab):
    scheduled("a", "failed", "success")
    scheduled("b", "failed", "failed", "failed")
    scheduled("c", paused=True)
    page = tab()
    assert page.dags == ["a", "b", "c"]
    assert page.press("Failures").dags == ["b", "a", "c"]
    assert page.press("Failures").dags == ["c", "a", "b"]
    assert page.press("Last run (UTC)").dags == ["b", "a", "c"]
    assert page.press("Last run (UTC)").dags == ["a", "b", "c"]
    assert page.press("Failed 1").dags == ["b"]
    assert page.press("Paused 1").dags == ["c"]
    assert page.press("Active 2").dags == ["a", "b"]


@pytest.mark.parametrize("typed", ["Équipe", "équipe", "EQUIPE", "E\u0301quipe", " équipe "])
def test_a_search_ignores_letter_case_and_accents(tab, typed):
    scheduled("tagged", tags=["Équipe"])
    scheduled("Équipe_sud")
    scheduled("other")
    assert tab().send("find", text=typed).dags == ["tagged", "Équipe_sud"]


def test_a_long_list_has_pages(tab):
    for number in range(120):
        scheduled(f"d{number:03}")
    page = tab()
    seen = [*page.dags, *page.press("Next").dags, *page.press("Next").dags]
    assert seen == [f"d{number:03}" for number in range(120)] and "Next" not in page.buttons


def test_only_what_changed_is_read_again_and_every_change_shows(tab, monkeypatch):
    (run,), store, read = scheduled("a", "failed"), open_store(), []
    scheduled("b", "success")
    page, dags = tab(), overview.dags
    monkeypatch.setattr(overview, "dags", lambda store, dag_ids: read.extend(dag_ids) or dags(store, dag_ids))
    assert "Failed 1" in page.send().buttons and read == []
    add_run("a", "success", 1)
    assert "Failed 0" in page.send().buttons and read == ["a"]
    scheduling.add_sla_miss(store, run, "work", "It was late.")
    assert "1 missed an SLA" in page.send().buttons
    store.sql("DELETE FROM runs WHERE dag_id = 'a'")
    assert "Success 1" in page.send().buttons


def test_an_overdue_run_is_marked(tab):
    for dag_id, minutes in (("late", -5), ("due", 5)):
        scheduled(dag_id)
        scheduling.set_next_run(open_store(), dag_id, dates.now() + timedelta(minutes=minutes))
        for place in ({"query": dag_id}, {"dag": dag_id}):
            assert ("overdue" in tab(**place).text) is (dag_id == "late")


@pytest.mark.parametrize("setup", [RunSetup(mocks={"work": "1"}), RunSetup(redirects={"connections": {"db": "dev"}})])
def test_a_rehearsal_never_passes_as_real(tab, setup):
    (real,) = scheduled("sales", "failed")
    rehearsal = add_run("sales", "success", 1, setup=setup)
    (row,) = dag_table(open_store()).itertuples()
    assert (row.last_state, row.successes, row.failures, row.rehearsals) == ("failed", 0, 1, 1)
    page = tab()
    assert {"Failed 1", "Success 0"} <= set(page.buttons)
    assert f"<b>{real.run_id}" in tab(dag="sales").page
    assert f"<b>{rehearsal.run_id}" in page.press("1 rehearsal").page and "rehearsal (" in page.text
    assert "Clear all" not in page.buttons
    assert "is a rehearsal" in page.send("clear", run=str(rehearsal.key)).notice


def test_two_files_with_one_id_have_a_row_each(tab):
    scheduled("sales", "success")
    other = add_run("sales", "failed", 1, source="draft.ipynb")
    page = tab()
    assert page.dags == ["sales", "sales"] and "draft.ipynb" in page.text
    assert other.run_id not in tab(dag="sales", chart="Runs").page
    assert tab(dag="sales", run=str(other.key)).status == 404
    assert other.run_id in page.press("sales", source="draft.ipynb").page
    assert "not of the scheduler's" in page.send("resume", run=str(other.key)).notice


def test_users_text_stays_text(tab):
    scheduled("sales", tags=["<img src=x>"], description="<img src=x>")
    run = add_run("sales", "failed", log="<img src=x>", conf={"a": "<img src=x>"}, notes=["<img src=x>"])
    for place in ({}, {"query": '"><img src=x>'}, {"dag": "<img src=x>"}, {"dag": "sales", "task": "<img src=x>"}):
        assert "<img" not in tab(**place).page
    assert "<img" not in tab(dag="sales", run=str(run.key), task="work", tab="Log").page
