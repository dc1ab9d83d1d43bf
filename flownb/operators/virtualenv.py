"""Operators that call a function in another Python. As on Airflow, only the function's own source goes there."""

from __future__ import annotations

import ast
import fcntl
import hashlib
import importlib
import inspect
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from flownb import project
from flownb.model.errors import AirflowException, AirflowSkipException
from flownb.operators.bash import RunsProgram, context_variables, inherited_environment
from flownb.operators.calling import keywords_for
from flownb.operators.python import BranchPythonOperator, PythonOperator

_PLAIN_KEYS = re.compile(
    r"(\w+_)?ds(_nodash)?|ts(_nodash\w*)?|run_id|task_instance_key_str|test_mode|expanded_ti_count"
    r"|task_reschedule_count|partition_key"
)
_PENDULUM_KEYS = re.compile(
    r"(\w+_)?(data_interval_(start|end)|(logical|execution|partition|start|end)_date)(_success)?"
)
_OUR_DECORATORS = re.compile(r"(\w+\.)?(task|setup|teardown)\b")

#: What the other Python runs. It may be an old one, and has nothing of ours.
_CALLER = """\
import __future__, importlib, json, sys
folder = sys.argv[1]
with open(folder + "/call.json") as file:
    call = json.load(file)
sys.path[:] = [entry for entry in sys.path if entry] + call["path"]
serializer = importlib.import_module(call["serializer"])
names = {"__name__": "__main__", "os": importlib.import_module("os"), "sys": sys, call["serializer"]: serializer}
names["virtualenv_string_args"] = call["strings"]
exec(compile(call["source"], call["file"], "exec", __future__.annotations.compiler_flag), names)
with open(folder + "/arguments", "rb") as file:
    args, kwargs = serializer.load(file)
result = names[call["name"]](*args, **kwargs)
with open(folder + "/result", "wb") as file:
    serializer.dump(result, file, 4)
"""


def standalone_source(function: Callable[..., Any]) -> str:
    """The function without its `@task` decorators, on its own line numbers so that tracebacks point at the file."""
    lines, first = inspect.getsourcelines(function)
    indented = lines[0][0].isspace()
    node: Any = ast.parse("if True:\n" * indented + "".join(lines)).body[0]
    for decorator in (node.body[0] if indented else node).decorator_list:
        if _OUR_DECORATORS.match(ast.unparse(decorator)):
            for number in range(decorator.lineno, decorator.end_lineno + 1):
                lines[number - 1 - indented] = "\n"
    return ("if True:" if indented else "") + "\n" * (first - 1) + "".join(lines)


class InOtherPython(PythonOperator, RunsProgram):
    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[Any] | None = None,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        **kwargs: Any,
    ) -> None:
        if not isinstance(python_callable, FunctionType) or python_callable.__name__ == "<lambda>":
            raise ValueError(f"{self.task_type} sends its function's source, so it needs one written with def.")
        if inspect.isgeneratorfunction(python_callable):
            raise ValueError(f"{self.task_type} can't call {python_callable.__name__}, which uses yield.")
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in ("pickle", "cloudpickle", "dill"):
            raise AirflowException(f"serializer is pickle, cloudpickle or dill, not {serializer!r}.")
        super().__init__(python_callable=python_callable, **kwargs)
        self.string_args = list(string_args or ())
        self.expect_airflow = expect_airflow
        self.skip_on_exit_code = [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or []
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self._source = standalone_source(python_callable)

    def interpreter(self) -> str:
        raise NotImplementedError

    def _has(self, python: str) -> Collection[str]:
        """Which of pendulum and Airflow the other Python can be counted on to have."""
        raise NotImplementedError

    def call(self, context: Any) -> Any:
        python = self.interpreter()
        with tempfile.TemporaryDirectory(prefix="flownb-call-") as folder:
            self._write_call(Path(folder), self._keywords(python, context))
            ti = context["ti"]
            inherited = inherited_environment(ti) | context_variables(ti) if self.inherit_env else {}
            argv = [python, "-u", "-c", _CALLER, folder]
            code, line = self.run_program(argv, {**inherited, **(self.env_vars or {})}, os.getcwd())
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function exited with code {code}.")
            if code:
                advice = " It runs apart from its file: import what it needs inside it." if "NameError" in line else ""
                raise AirflowException(f"{self.python_callable.__name__} exited with code {code}: {line}.{advice}")
            if not os.path.exists(f"{folder}/result"):
                raise AirflowException(f"{self.python_callable.__name__} ended its process instead of returning.")
            return importlib.import_module(self.serializer).loads(Path(folder, "result").read_bytes())

    def _keywords(self, python: str, context: Any) -> dict[str, Any]:
        wanted = keywords_for(self.python_callable, self.op_args, context)
        sent = {name: value for name, value in wanted.items() if _PLAIN_KEYS.fullmatch(name)}
        if wanted.keys() - sent.keys() - self.op_kwargs.keys():
            has = self._has(python)
            if "pendulum" in has:
                sent |= {name: value for name, value in wanted.items() if _PENDULUM_KEYS.fullmatch(name)}
            if "airflow" in has and "params" in wanted:
                sent["params"] = {name: wanted["params"][name] for name in wanted["params"]}
        given = {**sent, **self.op_kwargs, "templates_dict": self.templates_dict}
        return keywords_for(self.python_callable, self.op_args, given)

    def _write_call(self, folder: Path, keywords: dict[str, Any]) -> None:
        import json

        call = {
            "source": self._source,
            "name": self.python_callable.__name__,
            "file": self.python_callable.__code__.co_filename,
            "serializer": self.serializer,
            "strings": [line.strip() for text in self.string_args for line in str(text).splitlines()],
            "path": [self.dag.folder] if self.dag.dialect.other_python_sees_dag_folder else [],
        }
        (folder / "call.json").write_text(json.dumps(call))
        arguments = importlib.import_module(self.serializer).dumps((list(self.op_args), keywords), 4)
        (folder / "arguments").write_bytes(arguments)


class ExternalPythonOperator(InOtherPython):
    """Calls a function with a Python that is already installed.

    >>> def score():
    ...     import sklearn
    >>> ExternalPythonOperator(task_id="score", python="/opt/models/bin/python", python_callable=score)
    """

    template_fields: Collection[str] = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: str, expect_pendulum: bool = False, **kwargs: Any) -> None:
        if not python:
            raise ValueError("python= must be the path of a Python, such as /opt/venv/bin/python.")
        super().__init__(**kwargs)
        self.python = python
        self.expect_pendulum = expect_pendulum

    def interpreter(self) -> str:
        if not (os.path.isabs(self.python) and os.path.isfile(self.python)):
            raise ValueError(
                f"python= must be the absolute path of a Python on this machine, and {self.python} is not."
            )
        return os.fspath(self.python)

    def _has(self, python: str) -> Collection[str]:
        import subprocess

        question = "import importlib.util as u; print(*filter(u.find_spec, ['pendulum', 'airflow', 'flownb']))"
        found = subprocess.run([python, "-c", question], capture_output=True, text=True).stdout.split()
        # A Python that has flownb is the stand-in for one that has Airflow.
        looks = self.expect_airflow or self.dag.dialect.other_python_always_probed
        stands_for_airflow = looks and {"airflow", "flownb"}.intersection(found)
        return {"pendulum", "airflow"} if stands_for_airflow else {"pendulum"}.intersection(found)


class PythonVirtualenvOperator(InOtherPython):
    """Calls a function in a virtual environment made for it, which is kept for the next time.

    >>> def plot():
    ...     import matplotlib
    >>> PythonVirtualenvOperator(task_id="plot", python_callable=plot, requirements=["matplotlib==3.9.0"])
    """

    template_fields: Collection[str] = (
        *PythonOperator.template_fields,
        "requirements",
        "index_urls",
        "venv_cache_path",
    )
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: str | Iterable[str] | None = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: list[str] | None = None,
        index_urls: str | Collection[str] | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(python_version, str | None) and not (
            self.has_dag() and self.dag.dialect.numeric_python_version
        ):
            raise AirflowException(f"python_version must be text, as in '{python_version}'.")
        self.requirements = [requirements] if isinstance(requirements, str) else list(requirements or ())
        self.python_version = python_version and str(python_version)
        self.system_site_packages = system_site_packages
        self.pip_install_options = pip_install_options
        self.index_urls = [index_urls] if isinstance(index_urls, str) else index_urls
        self.venv_cache_path = venv_cache_path

    def _has(self, python: str) -> Collection[str]:
        listed = "\n".join(map(str, self.requirements))
        if self.system_site_packages or re.search(r"(?m)^\s*apache-airflow(?![\w-])", listed):
            return {"pendulum", "airflow"}
        return {"pendulum"} if re.search(r"(?m)^\s*pendulum(?![\w-])", listed) else ()

    def interpreter(self) -> str:
        requirements = sorted(map(str, self.requirements))
        if self.serializer != "pickle" and not self.system_site_packages:
            requirements.append(self.serializer)
        recipe = (requirements, self.python_version, self.system_site_packages, self._pip_options(), sys.executable)
        shelf = Path(self.venv_cache_path or project.make_home() / "venvs").absolute()
        folder = shelf / f"flownb-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}"
        shelf.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "ready").exists():
                self._create(folder, with_pip=bool(requirements))
            # What a path or a URL holds can change while its spelling stays the same.
            if requirements and (not (folder / "ready").exists() or "/" in "".join(requirements)):
                (folder / "requirements.txt").write_text("\n".join(requirements))
                pip = [f"{folder}/bin/python", "-m", "pip", "install", "--disable-pip-version-check"]
                self._must_run([*pip, *self._pip_options(), "-r", f"{folder}/requirements.txt"])
            (folder / "ready").touch()
        return f"{folder}/bin/python"

    def _pip_options(self) -> list[str]:
        if self.index_urls is None:
            return self.pip_install_options or []
        flags = [f"--{'extra-' if place else ''}index-url={url}" for place, url in enumerate(self.index_urls)]
        return [*(self.pip_install_options or ()), *(flags or ["--no-index"])]

    def _create(self, folder: Path, with_pip: bool) -> None:
        import shutil

        is_ours = f"{sys.version.split()[0]}.".startswith(f"{self.python_version or 3}.")
        base = sys.executable if is_ours else shutil.which(f"python{self.python_version}")
        if base is None:
            raise AirflowException(f"{self.task_id} needs python{self.python_version}, and there is none on the PATH.")
        options = ["--without-pip"] * (not with_pip) + ["--system-site-packages"] * self.system_site_packages
        self._must_run([base, "-m", "venv", "--clear", *options, str(folder)])
        if self.system_site_packages and is_ours:
            # The packages of the kernel's environment stand for those that Airflow's workers have.
            inner = next(folder.glob("lib/*/site-packages"))
            (inner / "kernel.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")

    def _must_run(self, argv: list[str]) -> None:
        code, line = self.run_program(argv, None, os.getcwd())
        if code:
            raise AirflowException(f"The virtual environment of {self.task_id} could not be made: {line}")


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchPythonOperator):
    """A branch whose function runs in a virtual environment."""


class BranchExternalPythonOperator(ExternalPythonOperator, BranchPythonOperator):
    """A branch whose function runs in another Python."""
