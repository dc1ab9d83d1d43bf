"""Write, see, run and debug Airflow DAGs in Jupyter, then export them as DAG files.

The public names are listed once, in `__init__.pyi`, where editors find them. Each is imported when it is first used.
Start at `api.dag`; docs/architecture.md has a table of the packages.
"""

from importlib import import_module

from flownb import collector

__version__ = "0.1.0"

with open(f"{__file__}i", encoding="utf-8") as _stub:
    _MODULES = {words[3]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'flownb' has no attribute {name!r}")
    with collector.importing():
        value = globals()[name] = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: object) -> None:
    """`%load_ext flownb`."""
    import_module("flownb.notebook.extension").load(shell)
