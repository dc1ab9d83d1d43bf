import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flownb import DAG, EmptyOperator, TaskGroup, task
from flownb.store import scheduling
from flownb.store.database import open_store
from flownb.views.state.summary import full_summary
from flownb.webserver.dags.navigation import ACTIONS
from tests.webserver.clients import add_run, register


@pytest.fixture
def runs():
    """A hundred runs ten minutes apart, of which the sixth failed."""
    with DAG("often", schedule="*/10 * * * *") as dag:
        with TaskGroup("group"):
            inner = EmptyOperator(task_id="inner")
        EmptyOperator(task_id="work") >> inner
    register(dag)
    return [add_run("often", "failed" if n == 5 else "success", n, log=f"log of run {n}.") for n in range(100)]


def in_grid(page):
    return {int(key) for key in re.findall(r'data-do="show_run" data-run="(\d+)"', page.page)}


def test_the_failure_count_leads_to_an_old_failure(tab, runs):
    page = tab().press("1", runs="failed")
    assert in_grid(page) == {runs[5].key}
    assert "log of run 5." in page.press("work").text


def test_every_run_can_be_reached_by_paging_and_back(tab, runs):
    page = tab(dag="often")
    pages = [in_grid(page)]
    while "Older" in page.buttons:
        pages.append(in_grid(page.press("Older")))
    assert sorted(key for keys in pages for key in keys) == [run.key for run in runs]
    assert in_grid(page.press("Newer")) == pages[-2]


def test_a_link_to_an_old_run_shows_that_run_or_says_that_it_is_gone(tab, runs):
    page = tab(dag="often", run=str(runs[20].key), task="work", tab="Log")
    assert "log of run 20." in page.text and runs[20].key in in_grid(page)
    assert "log of run 3." in page.send("find_run", when="2025-01-01T00:32").text
    for key in ("9999", "latest"):
        gone = tab(dag="often", run=key)
        assert gone.status == 404 and "has no such run" in gone.text


def test_a_new_run_does_not_replace_the_log_that_is_being_read(tab, runs):
    page = tab(dag="often").press("work")
    add_run("often", "success", 100, log="newer")
    assert "log of run 99." in page.send().text


def test_an_unknown_dag_is_named_as_unknown(tab, runs):
    page = tab(dag="oftn")
    assert page.status == 404 and "There is no DAG 'oftn'" in page.text and "Did you mean 'often'" in page.text


def test_the_graph_folds_focuses_and_searches_as_in_a_notebook(tab, runs):
    def nodes():
        return set(re.findall(r'data-key="([^"]*)"', page.page))

    page = tab(dag="often")
    assert nodes() == {"work", "group", "group.inner"}
    page.send("tap", key="group")
    assert nodes() == {"work", "group"}
    page.send("find_task", text="INNER")
    assert nodes() == {"work", "group", "group.inner"} and page.place["task"] == "group.inner"
    page.send("tap", key="work").press("Only upstream")
    assert nodes() == {"work"}
    page.press("Show all")
    assert len(nodes()) == 3


def test_a_mapped_task_opens_at_its_failed_instance_with_the_notebooks_inspector(tab):
    with DAG("mapped") as dag:

        @task(retries=0, doc_md="Halves a number.")
        def halve(n):
            print(f"halving {n}.")
            assert n != 70
            return {"half": n / 2}

        halve.expand(n=list(range(80)))
    run = dag.run().record
    scheduling.register(open_store(), "mapped", "mapped.py", run.source, full_summary(dag, "mapped.py"))
    page = tab("viewer", dag="mapped").send("show_run", run=str(run.key), task="halve")
    assert "halving 70." in page.text
    assert "50 of 80 instances" in page.press("Details").text and "Halves a number." in page.text
    assert "def halve(n):" in page.press("Source").text
    assert "halving 79." in page.send("inspect", task="halve", index="79").text
    assert "'half': 39.5" in page.press("XComs").text
    for chart, shown in (("Gantt", "halve[70]"), ("Durations", "median"), ("Runs", run.run_id)):
        assert shown in page.press(chart).text


PARTS = "view dag source runs until run chart task index tab log find focus around toggled form page sort state query"
VALUES = ["", "often", "work", "group", "1", "-1", "9" * 17, "9" * 30, "failed", "Log", "upstream work", "\0", "\ud800"]
PLACES = st.dictionaries(st.sampled_from([*PARTS.split(), "key", "name", "when", "self"]), st.sampled_from(VALUES))


@settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(place=PLACES, action=st.sampled_from(list(ACTIONS)), arguments=PLACES)
def test_a_mangled_address_gets_a_page(tab, runs, place, action, arguments):
    page = tab(dag="often")
    page.place |= place
    assert page.send(action, **arguments).status in (200, 404) and "<nav>" in page.page
