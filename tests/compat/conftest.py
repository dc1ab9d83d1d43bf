import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Write a file of the test's project, and return its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write
