"""The dashboard in a real browser: on its own server, and in JupyterLab."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import flownb
from flownb.store import scheduling
from flownb.store.database import open_store
from tests.browser import PATIENCE, Lab
from tests.scheduler.simulation import eventually, write

expect.set_options(timeout=PATIENCE * 1000)

DAGS = """
    with DAG("sales", schedule="@daily", start_date=START, end_date=datetime(2025, 1, 3), catchup=True, tags=["shop"]):
        @task(outlets=[Asset("orders")])
        def extract(ds):
            print(f"<b>fetched {ds}</b>")
            assert ds != "2025-01-02", "no orders"
        extract()
    with DAG("slow", schedule=[Asset("orders")]):
        task(lambda: wait_for("never"), task_id="wait")()
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("dashboard")) as lab:
        yield lab


@pytest.fixture(autouse=True)
def scheduler(home, lab, monkeypatch):
    monkeypatch.setenv("FLOWNB_HOME", str(lab.folder / ".flownb"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(home / "runtime"))
    write(lab.folder / "dags", "shop.py", DAGS)
    write(lab.folder / "dags", "broken.py", "import nowhere")
    with flownb.start_scheduler(lab.folder / "dags", "sales", executor="kernel") as scheduler:
        eventually(lambda: len([run for run in open_store().runs("sales") if run.end]) >= 3)
        yield scheduler


@contextmanager
def served(lab, *options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "flownb", "dashboard", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, lab.browser.new_context() as context:
        try:
            yield context.new_page(), server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def click_through(board):
    sales = board.locator("tr[data-dag=sales]")
    expect(sales).to_contain_text("daily at 00:00 UTC")
    expect(sales.locator(".fnb-successes")).to_have_text("2")
    expect(sales.locator(".fnb-failures")).to_have_text("1")
    expect(board).to_contain_text("No module named 'nowhere'")
    press(board, "sales")
    board.locator("g[data-do=show_run][data-task=extract]").nth(1).click()
    expect(board.locator(".fnb-log")).to_contain_text("<b>fetched 2025-01-02</b>")
    expect(board.locator(".fnb-log")).to_contain_text("no orders")
    press(board, "Dependencies")
    board.locator("[data-nodes=dag] g:has(> title)", has_text="slow").click()
    expect(board.locator(".fnb-heading > b").first).to_have_text("slow")
    press(board, "DAGs")


def steer(board):
    slow, store = board.locator("tr[data-dag=slow]"), open_store()
    press(slow, "Unpause")
    expect(slow).not_to_contain_text("paused")
    press(slow, "Trigger")
    expect(slow).to_contain_text("running")
    press(slow, "Cancel")
    expect(slow).to_contain_text("failed")
    press(slow, "Pause")
    expect(slow).to_contain_text("paused")
    assert scheduling.progress(store)["slow"].paused and store.runs("slow")[0].notes == ["It was cancelled."]


def test_on_its_own_it_shows_and_steers_the_scheduler(lab):
    with served(lab) as (page, address):
        page.goto(address)
        board = page.locator(".fnb-dashboard")
        click_through(board)
        steer(board)
        board.get_by_role("searchbox").fill("SHOP")
        expect(board.locator("tr[data-dag]")).to_have_count(1)
        assert "token" not in page.url


def test_in_a_notebook_it_does_the_same(lab):
    notebook = lab.open(["%load_ext flownb", "%flow dashboard"])
    notebook.run(0, 1)
    board = notebook.cell(1).locator(".fnb-dashboard")
    click_through(board)
    steer(board)
    assert notebook.errors == []
    notebook.close()


def test_the_server_wants_its_token_and_refuses_a_viewers_changes(lab):
    with served(lab, "--read-only") as (page, address):
        root, token = address.split("dashboard/?token=")
        pause = {"place": {}, "action": {"do": "pause", "dag": "sales"}}
        assert page.request.post(f"{root}dashboard/answer", data={"place": {}}).status == 403
        assert "/login" in page.goto(f"{root}dashboard/").url
        page.goto(address)
        expect(page.locator("tr[data-dag=sales]")).to_be_visible()
        assert page.get_by_role("button", name="Trigger").count() == 0
        viewer = {"Authorization": f"token {token}"}
        assert page.request.post(f"{root}dashboard/answer", data={"place": {}}, headers=viewer).ok
        assert page.request.post(f"{root}dashboard/answer", data=pause, headers=viewer).status == 403
        Path("notes.txt").write_text("private")
        for service in ("api", "api/kernels", "api/contents", "api/shutdown", "files/notes.txt", "metrics", "lab"):
            assert page.request.get(root + service, headers=viewer).status == 404
        page.goto(f"{root}logout")
        page.goto(f"{root}login")
        assert page.locator("[name=password]").count() == 1 and page.locator("[name=new_password]").count() == 0
    assert not scheduling.progress(open_store())["sales"].paused
