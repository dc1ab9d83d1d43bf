"""Every Python block of the README and the manual runs as written, a page to a kernel."""

import re
from pathlib import Path

import pytest

import flownb
from flownb.commands.table import commands
from tests.kernel import Kernel
from tests.pull import revenue
from tests.pull.stand_in import TOKEN, StandIn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWNB_AIRFLOW_TOKEN", TOKEN)
    if page.stem == "pull":
        revenue.write(3)
    with StandIn() as server, Kernel(tmp_path) as kernel:
        for number, block in enumerate(blocks(page)):
            kernel.run(block.replace("https://airflow.example.com", server.base), cell=f"block-{number}")


def prose(page):
    return re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


def test_links_lead_somewhere():
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))]
    assert links
    broken = [
        (page.name, path, anchor)
        for page, path, anchor in links
        if not (target := page.parent / path if path else page).exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_command_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in commands() if f"`{name}" not in page] == []


def test_every_public_name_is_in_the_reference():
    page = (ROOT / "docs/api.md").read_text()
    members = [name for kind in (flownb.DAG, flownb.DagRun, flownb.TaskInstance) for name in vars(kind)]
    for_flownb_itself = {"runner", "record", "records", "as_row"}
    names = {name for name in (*flownb.__all__, *members) if not name.startswith("_")} - for_flownb_itself
    assert sorted(name for name in names if not re.search(rf"`@?{name}\b|## {name}\n", page)) == []
