"""The extension in real JupyterLab and Notebook 7, and JupyterLab without it."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.browser import PATIENCE, Lab, until
from tests.notebook.lab.real_editor import RealEditor
from tests.notebook.random_edits import CELLS, RandomUser, run_all

pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE * 1000)

#: Further seeds, such as FLOWNB_TEST_SEEDS=20, are for a run by hand.
SEEDS = range(int(os.environ.get("FLOWNB_TEST_SEEDS", 1)))
SALES = [
    "%load_ext flownb\n%dag sales",
    "limit = 50",
    "%%task load\ndf = [10, 12, 100]",
    "%%task total --out n\nn = sum(df)",
    "print(sales.run().output('total'))",
]
SMALL = "%%task small\ndf = [each for each in df if each < limit]"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), width=1366, height=768) as lab:
        yield lab


@pytest.fixture
def opened(lab):
    notebooks = []

    def open_and_run(cells, **options):
        notebooks.append(notebook := lab.open(cells, **options))
        notebook.command("notebook:run-all-cells")
        return RealEditor(notebook)

    yield open_and_run
    for notebook in notebooks:
        notebook.close()
        assert [error for error in notebook.errors if "extensions/flownb" in error] == []


def badge(editor, index):
    return editor.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".fnb-badge")


def click_task(editor, task_id):
    """On the docked graph, with the mouse."""
    canvas = editor.page.locator(".fnb-docked .custom-widget")
    where = (
        "(canvas, key) => canvas._cyreg?.cy.nodes().filter((node) => node.data('key') === key)[0]?.renderedPosition()"
    )
    canvas.click(position=until(lambda: canvas.evaluate(where, task_id)))


@pytest.mark.parametrize("seed", SEEDS)
def test_after_random_edits_the_dag_is_that_of_run_all(opened, kernel, seed):
    editor = opened(CELLS)
    user = RandomUser(editor, seed)
    for action in user.actions():
        user.act(action)
    live, sources = user.result(), [cell.source for cell in editor.cells]
    assert live == run_all(kernel, sources), "\n".join([*user.story, *map(repr, sources)])
    assert live or seed, "Other seeds may end in a notebook that fails both ways, but the first must not."


def work_with_the_dock(editor):
    """The graph and the cells follow each other, and one command brings the results up to date."""
    expect(badge(editor, 3)).to_contain_text("success")
    editor.notebook.command("flownb:dock")
    dock = editor.page.locator(".fnb-docked")
    click_task(editor, "load")
    until(lambda: editor.active == 2)

    editor.insert(3, SMALL)
    expect(badge(editor, 3)).to_have_text("not in the DAG yet")
    editor.notebook.run(3)
    expect(badge(editor, 4)).to_contain_text("stale")
    editor.at(4)
    expect(dock.locator("[data-slot=head]")).to_contain_text("total")

    editor.edit(1, "limit = 11")
    dock.get_by_text("Run stale cells and tasks").click()
    expect(badge(editor, 3)).to_contain_text("success")
    expect(badge(editor, 4)).to_have_text("✓ success")
    editor.edit(5, "print(sales.get_run().output('total'))")
    assert editor.attempt(5).text == "{'n': 10}\n"


def test_notebook_7_has_the_dock(opened):
    work_with_the_dock(opened(SALES, app="notebook"))


def test_jupyterlab_has_the_dock_and_on_reopening_the_live_graph_or_else_its_latest_picture(opened):
    work_with_the_dock(editor := opened(SALES))
    output = editor.notebook.cell(0)
    picture = output.get_by_alt_text("The graph of sales")
    editor.reload()
    expect(output.locator(".fnb-view")).to_be_visible()
    expect(picture).to_be_hidden()

    editor.page.evaluate(f"{editor.notebook.PANEL}.sessionContext.restartKernel()")
    editor.reload()
    expect(output.get_by_text("model not found")).to_be_attached()
    expect(output.get_by_text("model not found")).to_be_hidden()
    expect(picture).to_be_visible()
    expect(picture).to_have_attribute("src", re.compile("small"))


def test_without_the_extension_a_save_gives_the_order(opened):
    editor = opened(SALES, extension=False)
    editor.insert(3, SMALL)
    editor.notebook.run(3)
    assert "Save the notebook" in editor.attempt(5).error
    editor.save()
    assert editor.attempt(5).text.endswith("{'n': 22}\n")
