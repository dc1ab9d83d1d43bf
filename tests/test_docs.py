"""Every Python block of the README and the manual runs as written, a page to a kernel."""

import re
from pathlib import Path

import pytest

from flownb.commands.table import commands
from tests.kernel import Kernel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    with Kernel(tmp_path) as kernel:
        for number, block in enumerate(blocks(page)):
            kernel.run(block, cell=f"block-{number}")


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_command_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in commands() if f"`{name}" not in page] == []
