"""`%autoreload` changes functions and classes in place, so nothing may be remembered by their identity alone."""

import os
import time

import pytest

from tests.kernel import Kernel

LOGGED = """
import functools

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""
GREET = """
from flownb import BaseOperator

class Greet(BaseOperator):
    def __init__(self, {parameters}, **kwargs):
        super().__init__(**kwargs)
        self.text = {text}

    def execute(self, context):
        return self.text
"""


@pytest.fixture(params=["2", "2 --full"])
def kernel(tmp_path, request):
    """One of its own, since the extension can't be unloaded."""
    with Kernel(tmp_path) as kernel:
        kernel.run(f"%load_ext autoreload\n%autoreload {request.param}\n%load_ext flownb")
        yield kernel


def save(file, text):
    is_edit = file.exists()
    file.write_text(text)
    if is_edit:
        os.utime(file, (time.time() + 5,) * 2)


@pytest.mark.parametrize("given", ["day", "logged(day)", "functools.partial(day)"])
def test_a_function_gets_the_context_value_that_an_edit_asks_for(kernel, tmp_path, given):
    save(tmp_path / "steps.py", "def day():\n    return 'none'\n")
    kernel.run(f"{LOGGED}\nfrom steps import day\nfrom flownb import DAG, PythonOperator")
    kernel.run(f"with DAG('d') as d:\n    PythonOperator(task_id='day', python_callable={given})")
    kernel.run("d.run('2025-01-02')")
    save(tmp_path / "steps.py", "def day(ds='none'):\n    return ds\n")
    kernel.run("run = d.run('2025-01-02')")
    assert kernel.value("run.output('day')") == "2025-01-02"


@pytest.mark.parametrize("kernel", ["2 --full"], indirect=True)
def test_an_operator_is_made_by_its_edited_constructor(kernel, tmp_path):
    save(tmp_path / "greeting.py", GREET.format(parameters="name", text="name"))
    kernel.run("from greeting import Greet\nfrom flownb import DAG")
    make = "with DAG('d', default_args={'name': 'Ada', 'word': 'Hi'}) as d:\n    Greet(task_id='greet')\nrun = d.run()"
    kernel.run(make, cell="dag")
    save(tmp_path / "greeting.py", GREET.format(parameters="name, word='Hello'", text="f'{word} {name}'"))
    kernel.run(make, cell="dag")
    assert kernel.value("run.output('greet')") == "Hi Ada"
