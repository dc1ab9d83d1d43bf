"""Notebook files for tests."""

import json
from pathlib import Path
from textwrap import dedent

from flownb.source.cells import read_cells
from flownb.source.program.program import Source


def notebook(*cells, name="flow.ipynb"):
    """Save cells in the working directory. One that starts with `md:` is markdown."""
    saved = [
        {
            "cell_type": "markdown" if cell.startswith("md:") else "code",
            "id": f"c{number}",
            "metadata": {},
            "source": dedent(cell.removeprefix("md:")).strip("\n").splitlines(keepends=True),
            **({} if cell.startswith("md:") else {"outputs": [], "execution_count": None}),
        }
        for number, cell in enumerate(cells, 1)
    ]
    return file(name, json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": saved}, indent=1))


def notebook_program(path):
    return Source(read_cells(path), path).program()


def file(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path
