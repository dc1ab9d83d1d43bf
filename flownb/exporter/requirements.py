"""What an exported file needs where it is deployed."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.airflow_names import retired
from flownb.exporter.errors import Refused
from flownb.model.releases import Target, releases_with
from flownb.providers.packages import installed_for, package_of
from flownb.source.needs import imports_of, named_in, template_files

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

#: What the official constraints of Airflow 2.9 to 3.0 install.
_OLDEST = {"numpy": "1.26.4", "pandas": "2.1.4"}
#: Later ones need numpy 2, and don't tell installers so.
_PYARROW_FOR_NUMPY_1 = "pyarrow<26"


@dataclass
class Needs:
    """`modules` and `templates` give the files here by their paths in a DAG folder."""

    packages: list[str] = field(default_factory=list)
    modules: dict[str, Path] = field(default_factory=dict)
    templates: dict[str, Path] = field(default_factory=dict)
    connections: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    environment: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        titles = {"modules": "local modules", "templates": "template files", "environment": "environment variables"}
        return [f"{titles.get(name, name)}: {', '.join(found)}" for name, found in vars(self).items() if found]


def needs_of(
    tree: ast.Module, dags: Mapping[str, Workflow], folders: Sequence[Path], environment: Iterable[str]
) -> Needs:
    imports = imports_of(tree, [*folders, *_added_folders()])
    for name, importer in imports.installed.items():
        if importer and name.partition(".")[0] == "flownb":
            raise Refused(
                f"The DAG imports {importer}, which imports flownb. Airflow won't have it: import airflow there."
            )
    needs = Needs(modules=imports.files)
    shortened = {
        ".".join(name.split(".")[: 5 if name.startswith(("airflow.", "google.", "azure.")) else 1])
        for name in imports.installed
    }
    needs.packages = sorted({package for name in shortened for package in _packages(name)})
    for dag in dags.values():
        needs.templates |= template_files(dag)
    named = named_in([tree, *imports.trees.values()], list(dags.values()), needs.templates.values())
    needs.connections, needs.variables = sorted(named.connections), sorted(named.variables)
    needs.environment = sorted(name for name in {*environment, *named.environment} if not name.startswith("AIRFLOW_"))
    needs.packages = sorted({*needs.packages, *_hook_packages(needs.connections)})
    return needs


def fit_packages(needs: Needs, target: Target) -> list[str]:
    """Loosen the pins that would not install on the target, or would break it. Returns notes on what may differ."""
    is_older = not target.has("feature.pandas_3")
    notes = []
    for at, pin in enumerate(needs.packages):
        name, _, version = pin.partition("==")
        if name == "pandas" and version:
            major = int(version.partition(".")[0])
            needs.packages[at] = "pandas<3" if is_older else f"pandas>={major},<{major + 1}"
            if is_older and major >= 3:
                subject = target.subject(target.lacking("feature.pandas_3"))
                notes.append(f"{subject} no way to store a DataFrame of pandas 3 as an XCom, so it needs pandas<3.")
        elif name == "pyarrow":
            needs.packages[at] = _PYARROW_FOR_NUMPY_1 if is_older else name
        elif name == "numpy" or not releases_with(f"package.{name.lower()}").isdisjoint(target.releases):
            needs.packages[at] = name
        elif version and is_older and (newer := _needs_newer(name)):
            needs.packages[at] = name
            notes.append(f"{name} {version} needs {newer}, which Airflow {target} may not have, so it is not pinned.")
    return notes


def _needs_newer(distribution: str) -> str | None:
    """A requirement of an installed distribution that the data libraries of older Airflows don't meet."""
    from packaging.requirements import Requirement

    for each in map(Requirement, metadata.requires(distribution) or ()):
        applies = each.name in _OLDEST and (not each.marker or each.marker.evaluate({"extra": ""}))
        if applies and _OLDEST[each.name] not in each.specifier:
            return f"{each.name}{each.specifier}"
    return None


def _hook_packages(conn_ids: Iterable[str]) -> Iterator[str]:
    """No import names the provider that a connection's type calls for."""
    from flownb.secrets import connections

    for found in filter(None, map(connections.describe, conn_ids)):
        if found["conn_type"] and (package := installed_for(found["conn_type"])):
            yield package


def _added_folders() -> list[Path]:
    """Those on the import path that no installer put there."""
    installed = (sys.base_prefix, sys.prefix, str(Path(__file__).parents[2] / "flownb"))
    return [Path(entry).resolve() for entry in sys.path if not entry.startswith(installed) and "-packages" not in entry]


def _packages(module: str) -> Iterator[str]:
    top = module.partition(".")[0]
    if top == "airflow":
        if module.startswith(retired.PROVIDERS) and retired.is_provider_module(module):
            yield package_of(module)
    elif top not in sys.stdlib_module_names and top != "pendulum":  # Airflow brings its own.
        yield (package := _pinned(top, module))
        requires = metadata.requires(package.partition("==")[0]) if "==" in package else None
        if top == "pandas" or any(re.match(r"pandas\b[^;]*$", each) for each in requires or ()):
            # Airflow stores a DataFrame as Parquet.
            yield from (_pinned("pandas", "pandas"), _pinned("pyarrow", "pyarrow"))


def _pinned(top: str, module: str) -> str:
    """The distribution that has a module, at the version that is installed here."""
    for name in _distributions(top, module):
        try:
            return f"{name.replace('_', '-')}=={metadata.version(name)}"
        except metadata.PackageNotFoundError:
            continue
    return top


def _distributions(top: str, module: str) -> Iterator[str]:
    yield top
    # The slow way. Several distributions share a namespace such as `google`.
    words = set(module.lower().split("."))
    yield from sorted(
        _by_module().get(top, ()), key=lambda name: (len(set(re.split("[-_]", name.lower())) - words), -len(name))
    )


@cache
def _by_module() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()
