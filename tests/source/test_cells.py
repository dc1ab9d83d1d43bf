import json

import jupytext
import nbformat
import pytest

import flownb
from tests.notebook_files import file, notebook, notebook_program

CELLS = (
    "%load_ext flownb",
    "GRÜSSE = 'grüße ☃!'  # naïve",
    "md:Says hello.",
    "%%dag hello\nfrom flownb import task\n\n@task\ndef greet():\n    return GRÜSSE\n\ngreet()",
    "raise SystemExit('explored')",
)


def old_format(version):
    def save(path):
        old = nbformat.convert(nbformat.reads(path.read_text(), 4), version)
        path.write_text(nbformat.versions[version].writes_json(old))

    return save


def without_ids(path):
    saved = json.loads(path.read_text())
    for cell in saved["cells"]:
        del cell["id"]
        cell["source"] = "".join(cell["source"])
    path.write_text(json.dumps(saved))


def as_text(suffix, form):
    def save(path):
        jupytext.write(jupytext.read(path), path.with_suffix(suffix), fmt=form)
        return path.with_suffix(suffix)

    return save


def from_windows(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\\n", b"\\r\\n").replace(b"\n", b"\r\n"))


@pytest.mark.parametrize(
    "save",
    [
        old_format(3),
        without_ids,
        from_windows,
        as_text(".py", "py:percent"),
        as_text(".py", "py:light"),
        as_text(".md", "md"),
    ],
)
def test_every_way_of_saving_gives_the_same_program(save):
    path = notebook(*CELLS)
    clean = notebook_program(path).text
    path = save(path) or path
    assert notebook_program(path).text == clean
    assert flownb.load(path)["hello"].run().output("greet") == "grüße ☃!"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "empty"),
        (lambda text: text.replace(' "cells"', '<<<<<<< HEAD\n "cells"'), "merge conflict"),
        (lambda text: "[1, 2]", "not a notebook"),
        (lambda text: '{"cells": [{"source": "x"}]}', "damaged"),
    ],
)
def test_a_damaged_notebook_gets_a_message_that_names_the_cause(damage, cause):
    path = notebook(*CELLS)
    path.write_text(damage(path.read_text()))
    with pytest.raises(flownb.FlownbError, match=f"flow.ipynb.*{cause}"):
        notebook_program(path)


def test_a_dag_file_with_editor_cell_marks_is_executed_whole():
    path = file("marked.py", "# %%\nfrom flownb import DAG\nopen('ran', 'w').close()\n# %%\nmarked = DAG('marked')\n")
    assert list(flownb.load(path)) == ["marked"]
    assert path.with_name("ran").exists()
