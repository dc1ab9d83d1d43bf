"""Notices that a library has imported real Airflow. Until one does, this is all that is imported of the package."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType

from flownb.airflow_names.import_paths import PREFIX
from flownb.model.code_location import is_installed
from flownb.model.tasks import foreign


def watch() -> None:
    """Take over what libraries make from now on. Call it before running code that may define tasks."""
    if foreign.converters:
        return
    airflow = sys.modules.get("airflow")
    if airflow is None:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
    elif not airflow.__name__.startswith(PREFIX) and _is_whole(airflow):
        _take_over()


def _is_whole(airflow: ModuleType) -> bool:
    """Not a test's fake, and not still being imported."""
    spec = vars(airflow).get("__spec__")
    return isinstance(spec, ModuleSpec) and not getattr(spec, "_initializing", False) and "settings" in vars(airflow)


def _take_over() -> None:
    from flownb.providers.connection import link_airflow
    from flownb.providers.libraries import hooks

    link_airflow()
    hooks.install()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "airflow" or not (library := _importing_library()):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
            return spec
        others = (finder for finder in sys.meta_path if finder is not _Finder)
        if not any(finder.find_spec(name, path, target) for finder in others):
            raise ModuleNotFoundError(
                f"{library} is built on real Airflow, which is not installed: pip install apache-airflow", name=name
            )
        return None


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from flownb.providers.runtime import patch_airflow

        patch_airflow.import_for_a_library(lambda: SourceFileLoader.exec_module(self, module))
        _take_over()


def _importing_library() -> str | None:
    """The package whose `import` statement is asking for Airflow. None for the user's own, and for flownb's."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    package = frame.f_globals.get("__name__", "").partition(".")[0] if frame else ""
    if not frame or package in ("__main__", "flownb") or package in sys.stdlib_module_names:
        return None
    return package if is_installed(frame.f_code.co_filename) or foreign.in_cell_or_file() else None
