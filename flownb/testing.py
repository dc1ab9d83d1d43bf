"""The pytest plugin, for users who test their own DAGs. It is loaded by every pytest, so it imports little."""

import os
import sys
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--flownb", action="store_true", help="run an Airflow test suite on flownb, with no database")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """A conftest.py may import Airflow, so this comes before those are read."""
    if early_config.known_args_namespace.flownb:
        stack = ExitStack()
        early_config.add_cleanup(stack.close)
        _stand_in_for_airflow(early_config.rootpath, stack)
    return (yield)


@pytest.fixture
def flownb_home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty store for one test: its runs, Variables and connections never meet the project's."""
    home = tmp_path_factory.mktemp("flownb")
    monkeypatch.setenv("FLOWNB_HOME", str(home))
    return home


def _stand_in_for_airflow(root: Path, stack: ExitStack) -> None:
    import logging
    import tempfile

    from flownb.compat.loader import project_modules
    from flownb.compat.whole_process import airflow_is_flownb
    from flownb.model import runtime, scope
    from flownb.model.dialect import DialectChoice
    from flownb.operators.configuration import conf

    patch = stack.enter_context(pytest.MonkeyPatch.context())
    # As with a test database, the suite's runs and Variables are its own, and no stored connection is in reach.
    patch.setenv("FLOWNB_HOME", stack.enter_context(tempfile.TemporaryDirectory(prefix="flownb-")))
    patch.setattr(runtime, "is_test_suite", True)
    # Importing Airflow sets this level, and tests that read `caplog` lean on it.
    stack.callback(logging.root.setLevel, logging.root.level)
    logging.root.setLevel(conf.get("logging", "logging_level", "INFO").upper())
    project = project_modules.project_of(os.getcwd() if Path("dags").is_dir() else str(root))
    for name in ("dags", "config", "plugins"):  # Airflow puts these on the path when it is imported.
        if os.path.isdir(folder := os.path.join(project.root, name)):
            sys.path.append(folder)
    stack.enter_context(scope.choosing_dialect(DialectChoice(None, _spelling(project.root), Path(project.root))))
    stack.enter_context(airflow_is_flownb())


def _spelling(root: str) -> int | None:
    """For DAGs that tests import or make: what the DAG files are written for, else the installed Airflow's version."""
    from importlib import metadata

    from flownb.airflow_names import detect
    from flownb.compat.loader.compile import compile_file

    clues = detect.Clue.NONE
    for file in Path(root, "dags").rglob("*.py"):
        with suppress(SyntaxError, ValueError, OSError):
            clues |= compile_file(file.read_bytes(), str(file)).clues
    if isinstance(spelled := detect.verdict(clues), int):
        return spelled
    with suppress(metadata.PackageNotFoundError):
        return max(2, int(metadata.version("apache-airflow")[0]))
    return None
