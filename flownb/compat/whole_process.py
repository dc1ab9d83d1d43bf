"""For `pytest --flownb`: makes `airflow` mean flownb in code that flownb does not compile, such as test files."""

import builtins
import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from flownb.airflow_names.import_paths import PREFIX, is_airflow, our_path
from flownb.model.code_location import is_users_file


def airflow_is_flownb() -> AbstractContextManager[None]:
    """Where Airflow is installed, providers and libraries need the real one, so only the project's code gets ours."""
    return _for_the_project() if find_spec("airflow") else _in_sys_modules()


class _Aliases:
    """Imports `airflow.x` as the very module that a rewritten import gets."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if is_airflow(name) and find_spec(PREFIX + name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, since it is replaced."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(PREFIX + module.__name__)


@contextmanager
def _in_sys_modules() -> Iterator[None]:
    importlib.import_module(f"{PREFIX}airflow")
    sys.meta_path.insert(0, finder := _Aliases())
    importlib.import_module("airflow")
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in list(filter(is_airflow, sys.modules)):
            del sys.modules[name]


@contextmanager
def _for_the_project() -> Iterator[None]:
    monkeypatch: Any = importlib.import_module("_pytest.monkeypatch")
    real_import, resolve_name = builtins.__import__, pkgutil.resolve_name

    def project_import(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level or not is_airflow(name) or not is_users_file(sys._getframe(1).f_code.co_filename):
            return real_import(name, globals, locals, fromlist, level)
        module = real_import(PREFIX + name, globals, locals, fromlist or ("__name__",))
        return module if fromlist else sys.modules[f"{PREFIX}airflow"]

    builtins.__import__ = project_import
    resolve = monkeypatch.resolve
    monkeypatch.resolve = lambda name: resolve(our_path(name))
    pkgutil.resolve_name = lambda name: resolve_name(our_path(name))  # It is how mock.patch finds its target.
    try:
        yield
    finally:
        builtins.__import__, pkgutil.resolve_name = real_import, resolve_name
        monkeypatch.resolve = resolve
