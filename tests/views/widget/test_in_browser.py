"""The graph in real JupyterLab. One notebook and one kernel serve every test; each test has a DAG of its own."""

import json
import textwrap

import pytest
from nbconvert import HTMLExporter

from tests.browser import Lab, until
from tests.views.graph_page import GraphOnPage

pytestmark = pytest.mark.slow

SETUP = """
%load_ext flownb
import os, time
import pandas as pd
from flownb import DAG, BashOperator, EmptyOperator, Param, TaskGroup, chain, task

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""

PIPELINE = """
%%dag NAME --schedule @daily --start 2025-01-01
@task
def extract():
    print("reading <b>orders</b>")
    return pd.DataFrame({"amount": range(1000)})

@task
def total(orders):
    print("first line")
    wait_for("NAME.more")
    print("second line")
    wait_for("NAME.end")
    return int(orders.amount.sum())

last = total(extract()) >> BashOperator(task_id="notify", bash_command="echo done {{ ds }}")
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), 1366, 768) as lab:
        yield lab


@pytest.fixture(scope="module")
def shared_notebook(lab):
    notebook = lab.open([SETUP, "", "", ""])
    notebook.run(0)
    return notebook


@pytest.fixture
def notebook(shared_notebook):
    shared_notebook.command("notebook:clear-all-cell-outputs")
    yield shared_notebook
    errors, shared_notebook.errors[:] = list(shared_notebook.errors), []
    assert not errors


def run(notebook, index, source):
    notebook.edit(index, textwrap.dedent(source).strip())
    notebook.run(index)


def draw(notebook, source):
    run(notebook, 1, source)
    return GraphOnPage(notebook, 1)


def pipeline(notebook, name, *open_gates):
    for gate in open_gates:
        (notebook.path.parent / f"{name}.{gate}").touch()
    return draw(notebook, PIPELINE.replace("NAME", name)).wait_for(extract="none", total="none", notify="none")


def border(graph, key):
    return graph.ask("node(argument).style('border-color')", key)


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_task_has_the_running_colour_in_the_middle_of_a_run(notebook, executor):
    graph = pipeline(notebook, executor, "more")
    assert graph.edges() == {("extract", "total"), ("total", "notify")}
    notebook.edit(2, f"{executor}.run('2025-03-10', executor={executor!r})")
    notebook.start(2)
    graph.wait_for(extract="success", total="running", notify="none")
    assert (border(graph, "extract"), border(graph, "total")) == ("rgb(26,146,64)", "rgb(61,220,61)")
    (notebook.path.parent / f"{executor}.end").touch()
    graph.wait_for(total="success", notify="success")
    notebook.cell(2).get_by_text("2025-03-10 00:00 UTC").wait_for()


def test_buttons_run_in_the_background_while_the_inspector_tails_the_log(notebook):
    graph = pipeline(notebook, "buttons")
    graph.click("total")
    graph.press("Run up to here")
    graph.wait_for(total="running")
    graph.press("Log")
    graph.read("first line")
    (notebook.path.parent / "buttons.more").touch()
    graph.read("second line")

    graph.click("extract")
    graph.read("reading <b>orders</b>")
    graph.press("XComs")
    graph.read("1,000 rows × 1 column")
    assert graph.panel.locator("tbody tr").count() == 10

    graph.press("■ Stop")
    graph.root.get_by_text("interrupted").wait_for()
    graph.wait_for(total="stopped")
    (notebook.path.parent / "buttons.end").touch()
    graph.press("Run from here")
    graph.wait_for(total="success", notify="success")

    graph.click("notify")
    graph.press("Rendered")
    graph.read("echo done 20")
    graph.press("Clear")
    graph.wait_for(total="success", notify="none")
    graph.press("Test this task")
    graph.wait_for(total="success", notify="success")


def test_an_edit_reaches_the_graphs_on_screen_and_keeps_zoom_and_selection(notebook):
    graph = pipeline(notebook, "edited", "more", "end")
    run(notebook, 2, "edited.run();")
    run(notebook, 3, "edited")
    other = GraphOnPage(notebook, 3).wait_for(notify="success")
    other.click("total")
    other.read("Trigger rule")
    other.press("Zoom out")
    viewport = other.viewport()
    assert viewport[0] == pytest.approx(0.8)

    source = PIPELINE.replace("NAME", "edited").replace("orders.amount.sum()", "orders.amount.max()")
    draw(notebook, source.replace('"notify"', '"announce"'))
    for each in (graph, other):
        each.wait_for(announce="none").wait_for_nodes(3)
        assert each.edges() == {("extract", "total"), ("total", "announce")}
        until(lambda each=each: {"selected", "stale"} <= set(each.classes("total")))
        assert each.viewport() == pytest.approx(viewport)
    assert "stale" not in other.classes("extract")
    other.read("total is stale")


def test_the_graph_is_alive_after_a_reload_and_saved_as_a_picture(notebook):
    pipeline(notebook, "reloaded", "more", "end")
    run(notebook, 2, "reloaded.run();")
    notebook.reload()
    graph = GraphOnPage(notebook, 1).wait_for(notify="success")
    graph.click("total")
    graph.press("Source")
    graph.read("def total(orders):")

    outputs = json.loads(notebook.path.read_text())["cells"][1]["outputs"]
    assert any("extract" in "".join(output.get("data", {}).get("image/svg+xml", "")) for output in outputs)
    page = HTMLExporter().from_filename(str(notebook.path))[0]
    assert "data:image/svg+xml" in page and "widget-view" not in page


def test_the_form_starts_a_run_and_the_grid_brings_an_old_one_back(notebook):
    graph = draw(
        notebook,
        """
        with DAG("formed", schedule="@daily", params={"limit": Param(1, type="integer"), "tags": []}) as formed:
            @task
            def ratio(params):
                return 6 // params["limit"]
            ratio()
        formed.run("2025-03-01", {"limit": 0})
        formed
        """,
    ).wait_for(ratio="failed")
    graph.press("Run…")
    graph.panel.get_by_label("Logical date").fill("2025-03-02")
    graph.panel.get_by_label("limit").fill("3")
    graph.panel.get_by_label("tags").fill("[oops")
    graph.press("Start the run")
    graph.notice.get_by_text("'tags' must be JSON").wait_for()
    graph.panel.get_by_label("tags").fill("[]")
    graph.press("Start the run")
    graph.wait_for(ratio="success")
    run(notebook, 2, "assert formed.get_run(logical_date='2025-03-02').wait().output('ratio') == 2")

    graph.press("Run…")
    assert graph.panel.get_by_label("limit").input_value() == "3"
    graph.press("Grid")
    graph.chart.locator("[data-task=ratio]").first.click()
    graph.wait_for(ratio="failed")
    graph.read("ZeroDivisionError")
    graph.press("Follow the latest run")
    graph.wait_for(ratio="success")


def is_on_screen(notebook, part):
    box, room = part.bounding_box(), notebook.page.locator(".jp-Notebook .jp-WindowedPanel-outer").bounding_box()
    return room["y"] - 1 <= box["y"] and box["y"] + box["height"] <= room["y"] + room["height"] + 1


def test_on_a_laptop_details_and_errors_open_in_sight_and_the_minimap_moves_the_graph(notebook):
    graph = draw(
        notebook,
        """
        with DAG("laptop", params={"tags": []}) as laptop:
            chain(*[[EmptyOperator(task_id=f"task_{a}_{b}") for b in range(15)] for a in range(4)])
        laptop
        """,
    ).wait_for_nodes(60)
    graph.click("task_3_0")
    graph.read("Trigger rule")
    until(lambda: is_on_screen(notebook, graph.root), "the whole widget to be in sight")
    until(lambda: graph.ask("node('task_3_0').renderedBoundingBox().x2 <= cy.width()"))
    assert graph.panel.bounding_box()["y"] == graph.canvas.bounding_box()["y"]

    minimap = graph.root.get_by_label("Minimap")
    minimap.click(position={"x": 5, "y": minimap.bounding_box()["height"] - 3})
    assert graph.ask("node('task_0_14').renderedBoundingBox().y2 <= cy.height()")

    graph.press("Run…")
    graph.panel.get_by_label("tags").fill("[oops")
    graph.press("Start the run")
    graph.notice.get_by_text("must be JSON").wait_for()
    until(lambda: is_on_screen(notebook, graph.root), "the error to be in sight")


@pytest.mark.parametrize(("name", "call"), [("held", "run()"), ("filled", "backfill('2025-03-01', '2025-03-03')")])
def test_stop_ends_a_run_that_holds_the_kernel(notebook, name, call):
    graph = pipeline(notebook, name)
    notebook.edit(2, f"{name}.{call}")
    notebook.start(2)
    graph.wait_for(total="running").press("■ Stop")
    notebook.cell(2).get_by_text("To resume").wait_for()
    graph.wait_for(total="stopped")
    for gate in ("more", "end"):
        (notebook.path.parent / f"{name}.{gate}").touch()
    graph.press("Resume")
    graph.wait_for(notify="success")


def test_clicks_made_while_the_kernel_is_busy_start_one_run(notebook):
    graph = pipeline(notebook, "busy", "more", "end")
    graph.click("extract")
    graph.read("Trigger rule")
    notebook.edit(2, "print('began'); wait_for('busy.free')")
    notebook.start(2)
    notebook.cell(2).get_by_text("began").wait_for()
    for _ in range(3):
        graph.press("Run up to here")
    graph.root.get_by_text("Waiting for the running cell").wait_for()
    (notebook.path.parent / "busy.free").touch()
    graph.wait_for(extract="success").press("Log")
    graph.read("reading")
    run(notebook, 2, "assert len(busy.runs) == 1")


def test_a_saved_backfill_has_its_runs(notebook):
    pipeline(notebook, "saved", "more", "end")
    run(notebook, 2, "saved.backfill('2025-03-01', '2025-03-02');")
    notebook.save()
    picture = json.loads(notebook.path.read_text())["cells"][2]["outputs"][0]["data"]["image/svg+xml"]
    assert "2025-03-02" in "".join(picture)


def test_groups_fold_and_a_search_opens_them_and_the_kernel_logs_no_warning(notebook):
    run(notebook, 2, "import logging; warnings = []; logging.getLogger('Comm').addFilter(warnings.append)")
    graph = draw(
        notebook,
        """
        with DAG("folding") as folding:
            with TaskGroup("load") as load:
                EmptyOperator(task_id="a") >> EmptyOperator(task_id="needle")
            EmptyOperator(task_id="start") >> load >> EmptyOperator(task_id="end")
        folding
        """,
    ).wait_for_nodes(4)
    graph.click("load")
    assert graph.wait_for_nodes(3).edges() == {("start", "load"), ("load", "end")}
    graph.root.get_by_label("Find a task").fill("NEED")
    graph.wait_for_nodes(4).read("load.needle")
    graph.press("Only downstream")
    assert graph.wait_for_nodes(2).edges() == {("load.needle", "end")}
    graph.press("Show all")
    assert len(graph.wait_for_nodes(4).edges()) == 3
    graph.press("Log")
    graph.read("It has not run yet")
    run(notebook, 2, "assert not warnings, warnings")


def test_five_thousand_tasks_open_legibly_in_part_and_the_page_still_scrolls(notebook):
    graph = draw(
        notebook,
        """
        with DAG("huge") as huge:
            chain(*[[EmptyOperator(task_id=f"t{a}_{b}") for b in range(20)] for a in range(250)])
        huge
        """,
    ).wait_for_nodes(150)
    graph.notice.get_by_text("150 of 5,000 tasks").wait_for()
    graph.root.get_by_label("Find a task").fill("t200_7")
    graph.wait_for(t200_7="none").read("t200_7")
    until(lambda: graph.ask("node('t200_7').renderedPosition().x.toFixed() - cy.width() / 2") ** 2 < 500**2)
    viewport = graph.viewport()
    assert viewport[0] >= 0.66

    graph.canvas.hover()
    top = graph.canvas.bounding_box()["y"]
    notebook.page.mouse.wheel(0, 120)
    until(lambda: graph.canvas.bounding_box()["y"] < top, "the notebook to scroll")
    assert graph.viewport() == viewport
    graph.canvas.hover()
    notebook.page.keyboard.down("Control")
    notebook.page.mouse.wheel(0, -120)
    notebook.page.keyboard.up("Control")
    until(lambda: graph.viewport()[0] > viewport[0], "the graph to zoom")


def test_the_graph_follows_the_theme(notebook):
    graph = pipeline(notebook, "themed")
    for theme, ink in (("Dark", "rgb(230,237,243)"), ("Light", "rgb(31,35,40)")):
        notebook.set_theme(theme)
        until(lambda ink=ink: graph.ask("node('total').style('color')") == ink, f"the {theme} theme")


def test_the_static_setting_shows_a_picture_that_changes_during_the_run(notebook):
    (notebook.path.parent / "still.more").touch()
    run(notebook, 3, "%env FLOWNB_GRAPH=static")
    try:
        run(notebook, 1, PIPELINE.replace("NAME", "still"))
        notebook.edit(2, "still.run();")
        notebook.start(2)
        notebook.cell(1).locator("img[src*='total%3A%20running']").wait_for()
    finally:
        (notebook.path.parent / "still.end").touch()
        run(notebook, 3, "del os.environ['FLOWNB_GRAPH']")
    notebook.cell(1).locator("img[src*='notify%3A%20success']").wait_for()
    assert notebook.cell(1).locator(".fnb-view").count() == 0
