"""The package that rewritten `airflow` imports reach. Its modules have no files: each asks `resolve` for its names.

Start at `_Module`.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from flownb.airflow_names import import_paths
from flownb.airflow_names.import_paths import PREFIX
from flownb.compat import resolve


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = self.__name__.removeprefix(PREFIX)
        if name == "__all__":
            return resolve.public_names(path)
        if name == "__version__":
            return resolve.attribute("airflow.version", "version")
        if name.startswith("_"):
            raise AttributeError(f"module {path!r} has no attribute {name!r}")
        found = resolve.attribute(path, name)
        if name in import_paths.PATHS.get(path, ()):  # Other names depend on the project or the dialect.
            vars(self)[name] = found
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        # Python binds each imported submodule in its parent, where `decorators.task_group` would hide the function.
        if isinstance(value, _Module):
            if name not in self.__all__:
                super().__setattr__(name, value)
            return
        if not name.startswith("__"):
            resolve.before_patching(self.__name__.removeprefix(PREFIX), name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        resolve.after_patching(self.__name__.removeprefix(PREFIX), name)

    def __dir__(self) -> list[str]:
        return list(self.__all__)


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}.") or not resolve.may_be_module(name.removeprefix(PREFIX)):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


sys.meta_path.insert(0, _Importer())
sys.modules[__name__].__class__ = _Module
