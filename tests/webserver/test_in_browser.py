"""Each role's work in a real browser at 1366×768, against one scheduler and one server; and the same in JupyterLab."""

import pytest
from playwright.sync_api import expect

import flownb
from flownb.secrets import connections, variables, vault
from flownb.store import pools, scheduling
from flownb.store.database import open_store
from tests.browser import PATIENCE, Lab
from tests.scheduler.simulation import eventually, write
from tests.webserver.clients import PASSWORD, served

pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE * 1000)

DAGS = """
    from flownb import Param

    with DAG("sales", schedule="@daily", start_date=START, end_date=datetime(2025, 1, 3), catchup=True,
             tags=["Équipe"]):
        @task(outlets=[Asset("orders")])
        def extract(ds):
            print("the first line", ("." * 60 + "\\n") * 900, f"<b>fetched {ds}</b>", sep="\\n")
            assert ds != "2025-01-02" or os.path.exists(f"{__file__}.mended"), "no orders"
        extract()
    with DAG("slow", schedule=[Asset("never updated") & Asset("orders")]):
        task(lambda: print("waiting") or wait_for("never"), task_id="wait")()
    with DAG("asks", params={"region": Param(type="string")}):
        task(lambda params: print("region", params["region"]), task_id="say")()
    with DAG("long_" * 40, schedule="*/7 1-5,9 * 1,4,7 1-5", start_date=datetime(2100, 1, 1)):
        EmptyOperator(task_id="also_long_" * 20)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    write(folder / "dags", "shop.py", DAGS)
    write(folder / "dags", "broken.py", "import nowhere")
    with pytest.MonkeyPatch.context() as patch:
        use_project(folder, patch)
        with (
            Lab(folder, 1366, 768) as lab,
            flownb.start_scheduler(folder / "dags", ["sales", "asks"], executor="kernel"),
        ):
            for role in ("viewer", "operator", "admin"):
                flownb.add_user(role, role, PASSWORD)
            eventually(lambda: len([run for run in open_store().runs("sales") if run.end]) >= 3)
            with served() as lab.dashboard_url:
                yield lab


def use_project(folder, patch):
    patch.setenv("FLOWNB_HOME", str(folder / ".flownb"))
    patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))


@pytest.fixture(autouse=True)
def project(home, lab, monkeypatch):
    use_project(lab.folder, monkeypatch)


@pytest.fixture
def page(lab):
    lab.context.clear_cookies()
    with lab.context.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
    assert errors == []


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def press(place, name):
    button(place, name).click()


def fill(page, **fields):
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)


def sign_in(page, name, address=None):
    if address:
        page.goto(address)
    fill(page, Name=name, Password=PASSWORD)
    press(page, "Sign in")
    expect(page.locator("nav")).to_contain_text(name)


def assert_buttons_are_in_view(board):
    edge = min((box := board.bounding_box())["x"] + box["width"], 1366)
    rights = board.locator("button").evaluate_all("all => all.map((each) => each.getBoundingClientRect().right)")
    assert rights and max(rights) <= edge + 1


def read_a_log(board):
    sales = board.locator("tr[data-dag=sales]")
    expect(sales).to_contain_text("daily at 00:00 UTC")
    expect(board).to_contain_text("No module named 'nowhere'")
    assert_buttons_are_in_view(board)
    press(board, "sales")
    board.locator("g[data-do=show_run][data-task=extract]").nth(1).click()
    log = board.locator(".fnb-log")
    expect(log).to_contain_text("<b>fetched 2025-01-02</b>")
    assert log.evaluate("log => log.scrollTop > 0 && log.scrollHeight - log.scrollTop - log.clientHeight < 8")
    press(board, "Start")
    expect(log).to_contain_text("the first line")
    assert_buttons_are_in_view(board)
    press(board, "Dependencies")
    board.locator("[data-nodes=dag] [data-key=slow]").click()
    expect(board.locator(".fnb-heading > b").first).to_have_text("slow")
    press(board, "DAGs")


def steer(board):
    slow, store = board.locator("tr[data-dag=slow]"), open_store()
    before = len(store.runs("slow"))
    button(slow, "Unpause").dblclick(delay=150)
    expect(slow).not_to_contain_text("paused")
    expect(button(slow, "Pause")).to_be_focused()
    button(slow, "Trigger").dblclick()
    expect(slow).to_contain_text("running")
    expect(button(slow, "Trigger")).to_be_focused()
    press(slow, "Cancel")
    expect(slow).to_contain_text("failed")
    press(slow, "Pause")
    expect(slow).to_contain_text("paused")
    assert scheduling.progress(store)["slow"].paused and store.runs("slow")[0].notes == ["It was cancelled."]
    assert len(store.runs("slow")) == before + 1


def test_a_viewer_follows_a_link_through_the_login_searches_and_reads_logs(lab, page):
    sign_in(page, "viewer", f"{lab.dashboard_url.rstrip('/')}?dag=sales&task=extract&tab=Source")
    board = page.locator(".fnb-dashboard")
    expect(board).to_contain_text("def extract(ds):")
    press(board, "DAGs")
    expect(board.locator("tr[data-dag=sales] .fnb-successes")).to_have_text(
        str(len(open_store().runs("sales", state="success")))
    )
    read_a_log(board)
    board.get_by_label("Find a DAG or tag").fill("equipe")
    expect(board.locator("tr[data-dag]")).to_have_count(1)
    assert button(board, "Trigger").count() == button(board, "Users").count() == 0
    press(board, "sales")
    board.locator("[data-key=extract]").click()
    press(board, "Log")
    with page.expect_download() as download:
        board.get_by_role("link", name="Download the whole log").click()
    assert download.value.path().read_text().startswith("the first line")
    for _ in range(3):
        page.go_back()
    expect(board.get_by_label("Find a DAG or tag")).to_have_value("equipe")
    expect(board.locator("tr[data-dag]")).to_have_count(1)


def test_an_operator_resumes_triggers_with_a_form_pauses_and_cancels(lab, page):
    sign_in(page, "operator", lab.dashboard_url)
    board = page.locator(".fnb-dashboard")
    steer(board)
    press(board.locator("tr[data-dag=sales] .fnb-failures"), "1")
    expect(board.locator(".fnb-pane-run")).to_contain_text("no orders")
    (lab.folder / "dags/shop.py.mended").touch()
    press(board, "Resume")
    expect(board.locator(".fnb-pane-run .fnb-pill").first).to_have_text("success")
    press(board, "DAGs")
    press(board.locator("tr[data-dag=asks]"), "Trigger")
    expect(board.get_by_label("region")).to_be_focused()
    page.keyboard.type("north")
    with page.expect_response("**/answer"):
        pass  # What has been typed outlasts a refresh.
    press(board, "Start the run")
    press(board, "say")
    expect(board.locator(".fnb-log")).to_contain_text("region north")
    page.goto(f"{lab.dashboard_url}?dag={'long_' * 40}&task={'also_long_' * 20}")
    expect(button(board, "Run…")).to_be_visible()
    assert_buttons_are_in_view(board)


def test_an_admin_manages_users_pools_variables_and_connections(lab, page):
    sign_in(page, "admin", lab.dashboard_url)
    board, status = page.locator(".fnb-dashboard"), page.get_by_role("status")
    for view, fields in {
        "Users": {"Name": "new_user", "Password": PASSWORD},
        "Pools": {"Name": "warehouse", "Slots": "3"},
        "Variables": {"Name": "api_key", "Value": "opensesame"},
        "Connections": {"Name": "shop", "Type": "postgres", "Host": "db.test", "Password": "letmein-1"},
    }.items():
        press(board, view)
        expect(button(board, view)).to_have_attribute("aria-pressed", "true")
        fill(page, **fields)
        press(board, "Add")
        expect(status).to_contain_text(f"Saved {fields['Name']}")
        expect(page.get_by_label("Name", exact=True)).to_have_value("")
        press(board.locator(f"tr[data-name={fields['Name']}]"), "Edit")
        expect(board).to_contain_text(f"Change {fields['Name']}")
        assert not any(secret in page.content() for secret in (PASSWORD, "opensesame", "letmein-1"))
        press(board, "Save")
        expect(button(board, "Add")).to_be_visible()
    assert pools.pools(open_store())["warehouse"].slots == 3 and variables.get_variable("api_key") == "opensesame"
    assert vault.read()["connections"]["shop"]["password"] == "letmein-1"
    board.get_by_text("Delete", exact=True).click()
    press(board, "Delete for good")
    expect(status).to_have_text("Deleted shop.")
    assert connections.connection_ids() == []
    press(board, "Audit")
    expect(board.locator("tbody tr").first).to_contain_text("admindelete connectionshop")
    flownb.change_user("admin", password=PASSWORD)
    expect(status).to_contain_text("Your login has ended.")
    page.get_by_role("link", name="Sign in again").click()
    sign_in(page, "admin")
    expect(button(board, "Audit")).to_have_attribute("aria-pressed", "true")


def test_in_a_notebook_it_does_the_same(lab):
    notebook = lab.open(["%load_ext flownb", "%flow dashboard"])
    notebook.run(0, 1)
    notebook.page.evaluate("window.jupyterapp.shell.expandLeft()")
    board = notebook.cell(1).locator(".fnb-dashboard")
    read_a_log(board)
    steer(board)
    assert notebook.errors == []
    notebook.close()
