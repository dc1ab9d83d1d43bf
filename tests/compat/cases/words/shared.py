"""Shorthand for the cases. With one of the files beside it, it takes the place of their first import."""

import functools
import json
import os
import sys
import tempfile
import time
from datetime import date, datetime, timedelta, timezone
from datetime import time as clock

import pendulum

START = datetime(2025, 1, 1)
_HOME = os.environ.get("AIRFLOW_HOME") or tempfile.gettempdir()


def quick_dag(dag_id, default_args=None, **settings):
    default_args = {"retry_delay": timedelta(0), **(default_args or {})}
    return DAG(dag_id, default_args=default_args, **{"schedule": None, "start_date": START, **settings})


def folder(name, files=None):
    """The same folder in every process that reads the case. On a server, each task reads it again."""
    path = os.path.join(_HOME, "cases", name)
    os.makedirs(path, exist_ok=True)
    for file, text in (files or {}).items():
        if not os.path.exists(file := os.path.join(path, file)):
            os.makedirs(os.path.dirname(file), exist_ok=True)
            with open(file, "w") as out:
                out.write(text)
    return path


@task
def _step(value="ok"):
    errors = {"error": ValueError, "skip": AirflowSkipException, "fatal": AirflowFailException}
    if isinstance(value, str) and value in errors:
        raise errors[value](value)
    return value


def step(task_id, value="ok", **settings):
    """A task that returns `value`, or ends as "error", "skip" or "fatal" says."""
    return _step.override(task_id=task_id, **settings)(value)


@task
def echo(value):
    return value


def plain(value):
    return ["lazy", list(value)] if type(value).__name__.startswith("Lazy") else value


@task
def _show(value):
    return repr(plain(value))


def show(task_id, value, **settings):
    """A task that returns the `repr` of its argument as it arrived."""
    return _show.override(task_id=task_id, **settings)(value)


def probe(task_id, *expressions, **settings):
    """A task that pushes the value of each template or Python expression, or "raises"."""

    def look():
        c = get_current_context()
        names = {**globals(), "c": c, "ti": c["ti"], "run": c["dag_run"], "pull": c["ti"].xcom_pull}
        for text in expressions:
            try:
                value = repr(
                    plain(c["task"].render_template(text, c) if "{{" in text or "{%" in text else eval(text, names))
                )
            except Exception:
                value = "raises"
            c["ti"].xcom_push(key=ascii(text)[1:-1].translate(str.maketrans("/#?%", "|=!^")), value=value)

    return PythonOperator(task_id=task_id, python_callable=look, **settings)
