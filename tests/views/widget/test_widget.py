"""The widget's Python side, without a browser: what it holds, and how it answers the messages that clicks send."""

import socket
import threading
import time
import xml.etree.ElementTree as ElementTree

import ipycytoscape
import pandas as pd
import pytest
from ipywidgets.widgets.widget import _instances

from flownb import DAG, BashOperator, Connection, EmptyOperator, Label, Param, TaskGroup, task
from flownb.api.runs import options
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask_secret
from flownb.store.database import open_store
from tests.browser import until
from tests.kernel import Kernel

NASTY = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def close_views():
    options.last.clear()
    yield
    for widget in list(_instances.values()):
        widget.close()


def do(view, action, **data):
    view.children[0]._handle_custom_msg({"do": action, **data}, [])


def html(view):
    return "".join(getattr(view.children[0], slot) for slot in ("title", "notice", "legend", "chart", "head", "body"))


def page(view, task_id, name):
    do(view, "tap", key=task_id)
    do(view, "page", name=name)
    return view.children[0].body


def classes(view):
    return {node.data["key"]: set(node.classes.split()) for node in view.cytoscape.graph.nodes}


def pipeline(last="c"):
    with DAG("pipeline") as dag:

        @task
        def a():
            return 1

        @task
        def b(x):
            return x + 1

        b(a()) >> EmptyOperator(task_id=last)
    return dag


def test_the_graph_is_an_ipycytoscape_widget_that_follows_runs():
    dag = pipeline()
    view = dag.graph()
    assert isinstance(view.cytoscape, ipycytoscape.CytoscapeWidget)
    assert [(edge.data["source"], edge.data["target"]) for edge in view.cytoscape.graph.edges] == [
        ("a", "b"),
        ("b", "c"),
    ]
    dag.run(mock={"a": 5})
    until(lambda: "success" in classes(view)["c"])
    assert classes(view)["a"] == {"task", "success", "mocked"}
    assert classes(view)["b"] == {"task", "success"}


def test_a_reused_result_is_marked():
    dag = pipeline()
    dag.run()
    dag.run(changed=True, refresh="b")
    marks = classes(dag.graph())
    assert "reused" in marks["a"] and "reused" not in marks["b"]


def test_a_test_is_laid_over_the_run_of_its_date_and_no_other():
    dag = pipeline()
    view = dag.graph()
    dag.run("2025-03-10")
    dag.test_task("a", "2025-03-10")
    assert dag.graph() is view and "success" in classes(view)["c"]
    dag.test_task("a", "2025-03-11")
    assert dag.graph() is view and "none" in classes(view)["c"] and "success" in classes(view)["a"]


def test_drawing_again_and_again_leaves_no_more_widgets_open():
    pipeline().graph(), pipeline().grid()
    opened = len(_instances)
    for round_ in range(200):
        dag = pipeline(f"c{round_}")
        dag.graph(), dag.grid()
        if round_ % 20 == 0:
            dag.run()
    assert len(_instances) == opened
    assert set(classes(dag.graph())) == {"a", "b", "c199"}


@pytest.mark.slow
def test_a_cell_keeps_one_view_for_each_run_that_it_shows_however_often_it_is_run(tmp_path):
    cell = "views = [dag.run(mock=mock).graph() for mock in ({}, {'a': ValueError()})]; display(*views)"
    with Kernel(tmp_path, FLOWNB_GRAPH="widget") as kernel:
        kernel.run("from flownb import DAG, EmptyOperator; from ipywidgets.widgets.widget import _instances")
        kernel.run("with DAG('two') as dag: EmptyOperator(task_id='a')")
        kernel.run(cell, cell="one")
        opened = kernel.value("len(_instances)")
        for _ in range(10):
            kernel.run(cell, cell="one")
        assert kernel.value("len(_instances)") == opened
        assert kernel.value("[view.cytoscape.graph.nodes[0].data['state'] for view in views]") == ["success", "failed"]


def test_closing_a_graph_closes_all_that_it_opened():
    opened = len(_instances)
    pipeline().graph().close()
    assert len(_instances) == opened


def test_looking_creates_no_store(home):
    pipeline().grid()
    assert not home.exists()


def test_a_mapped_task_is_one_node_with_counts_and_its_failure_is_shown_first():
    with DAG("mapped") as dag:

        @task
        def invert(x):
            return 1 / x

        invert.expand(x=list(range(-200, 100)))
    dag.run()
    view = dag.graph()
    assert classes(view) == {"invert": {"task", "failed"}}
    assert "1 failed" in html(view) and "299 success" in html(view)
    details = page(view, "invert", "Details")
    assert "ZeroDivisionError" in details and details.index("invert[200]") < details.index("invert[0]")
    assert "50 of 300 instances" in details


def test_the_legend_leads_to_a_failure_outside_the_picture():
    with DAG("wide") as dag:
        for index in range(400):
            EmptyOperator(task_id=f"t{index}")
        BashOperator(task_id="broken", bash_command="exit 3")
    dag.run()
    view = dag.graph()
    assert "broken" not in classes(view)
    do(view, "next_in_state", state="failed")
    assert {"failed", "selected"} <= classes(view)["broken"]


def test_users_text_stays_text_everywhere():
    with DAG("nasty", params={NASTY: Param(NASTY, description=NASTY), "pick": Param(NASTY, enum=[NASTY])}) as dag:

        @task(doc_md=NASTY, task_display_name=NASTY, map_index_template=NASTY)
        def a(x, ti):
            print(NASTY)
            ti.xcom_push(NASTY, pd.DataFrame({NASTY: [NASTY]}))
            return NASTY

        with TaskGroup("g", group_display_name=NASTY):
            b = BashOperator(task_id="b", bash_command=f"echo '{NASTY} {{{{ ds }}}}'; exit 1")
        a.expand(x=[1]) >> Label(NASTY) >> b
    run = dag.run()
    view = dag.graph()
    pages = [
        page(view, key, name) for key in ("a", "g.b") for name in ("Details", "Log", "XComs", "Rendered", "Source")
    ]
    for name in ("Run", "Grid", "Gantt", "Durations"):
        do(view, "panel", name=name)
        pages.append(html(view))
    picture = view._repr_mimebundle_()["image/svg+xml"]
    pages += [picture, run._repr_html_(), run.get_task_instance("a", 0)._repr_html_()]
    assert not [text for text in pages if "<img src=x" in text]
    assert sum("&lt;img src=x" in text for text in pages) >= 12
    ElementTree.fromstring(picture)


def test_secrets_are_masked_even_where_a_preview_cuts_them():
    secret = "hunter2-" + "z" * 300
    mask_secret(secret)
    with DAG("secret", params={"token": secret}) as dag:

        @task
        def leak(ti):
            ti.xcom_push("frame", pd.DataFrame({"token": [secret]}))
            return {"token": secret, "more": [secret]}

        leak()
    ti = dag.run().get_task_instance("leak")
    view = dag.graph()
    shown = [page(view, "leak", "XComs"), ti.summary(), ti._repr_html_()]
    do(view, "panel", name="Run")
    assert all("***" in text and "hunter2" not in text for text in [*shown, html(view)])


def test_huge_logs_frames_and_values_give_small_previews(capsys):
    with DAG("huge") as dag:

        @task
        def big(ti):
            for _ in range(20):
                print("x" * 99 + "\n" + ("y" * 99 + "\n") * 10_000, end="")
            print("the end")
            ti.xcom_push("list", list(range(500_000)))
            ti.xcom_push("text", "z" * 1_000_000)
            return pd.DataFrame({"n": range(1_000_000)})

        big()
    dag.run()
    view = dag.graph()
    log, xcoms = page(view, "big", "Log"), page(view, "big", "XComs")
    assert "the end" in log and "The end of a long log" in log
    assert "1,000,000 rows × 1 column" in xcoms
    assert max(len(log), len(xcoms)) < 25_000


def test_a_button_keeps_the_last_runs_mocks_and_never_runs_a_mocked_task_by_surprise():
    dag = pipeline()
    first = dag.run(mock={"a": 10})
    view = dag.graph()
    do(view, "tap", key="a")
    do(view, "run_from")
    assert dag.get_run(first.run_id).wait().output("b") == 11

    dag.test_task("c", upstream=True, mock={"b": 0})
    pinned = first.graph()
    do(pinned, "tap", key="a")
    do(pinned, "test")
    assert "a was mocked in the run on show" in html(pinned)
    do(pinned, "run_from")
    assert dag.get_run(first.run_id).wait().output("b") == 11


@pytest.mark.parametrize("action", ["test", "run_until", "run_from"])
def test_a_button_keeps_the_redirects_of_the_run_on_show_after_a_restart(action, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DB", "generic://real")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "generic://dev")
    with DAG("redirected") as dag:
        task(lambda: print("wrote to", Connection.get("db").host), task_id="write")()
    first = dag.run(connections={"db": "dev"}).record
    options.last.clear()
    view = dag.graph()
    do(view, "tap", key="write")
    do(view, action)
    store = open_store()
    latest = until(
        lambda: next((run for run in store.runs(tests=True, limit=1) if run.end not in (None, first.end)), None)
    )
    assert latest.setup.is_rehearsal and store.tasks(latest.key)[0].log.endswith("wrote to dev\n")


def test_a_button_that_cannot_work_says_why():
    view = pipeline().graph()
    do(view, "tap", key="b")
    do(view, "test")
    assert "needs the output of a" in view.children[0].notice


def test_a_graph_opened_in_the_middle_of_a_run_catches_up(tmp_path):
    with DAG("late") as dag:

        @task
        def slow():
            for gate in ("one", "two"):
                print("before", gate)
                while not (tmp_path / gate).exists():
                    time.sleep(0.01)

        slow()
    run = dag.run(background=True)
    until(lambda: "before one" in run.log("slow"))
    view = dag.graph()
    page(view, "slow", "Log")
    (tmp_path / "one").touch()
    until(lambda: "before two" in html(view))
    (tmp_path / "two").touch()
    until(lambda: "success" in classes(view)["slow"] and "Run…" in view.children[0].actions)


def test_bad_arguments_are_named():
    dag = pipeline("total")
    with pytest.raises(FlownbError, match="total"):
        dag.graph(upstream_of="totl")
    with pytest.raises(FlownbError, match="not both"):
        dag.graph(upstream_of="a", downstream_of="b")
    with pytest.raises(FlownbError, match="a run of pipeline"):
        dag.graph(3)


@pytest.mark.slow
def test_a_run_whose_work_outlasts_stop_reads_as_stopping():
    began, (ours, theirs) = threading.Event(), socket.socketpair()
    with DAG("stubborn") as dag:
        task(lambda: began.set() or len(theirs.recv(1)), task_id="work")()
    with ours, theirs:
        run, view = dag.run(background=True), dag.graph()
        began.wait()
        do(view, "stop")
        until(lambda: "stopping" in view.children[0].title)
        ours.send(b".")
        until(lambda: run.state == "interrupted" and "interrupted" in view.children[0].title)
