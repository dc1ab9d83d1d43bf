"""A project's `.env` file, which Astro and Docker Compose turn into the environment of Airflow's containers.

Its connections and Variables are looked up last, and stay out of the environment, where they would come first and
unprotected. Its other variables are set, unless they are set already.
"""

import functools
import io
import os
import re
from collections.abc import Mapping

from flownb import project
from flownb.model.errors import FlownbError
from flownb.secrets import masking

_LOOKED_UP = ("AIRFLOW_CONN_", "AIRFLOW_VAR_")
#: These describe the container, or would have a file in a repository configure Python or flownb itself.
_NEVER_SET = r"AIRFLOW_HOME|AIRFLOW_CONFIG|AIRFLOW__CORE__(DAGS|PLUGINS)_FOLDER|(FLOWNB|XDG|LD|DYLD)_.*|PYTHON.*"


class _Applied:
    """The file that was last applied, and the variables that were set from it."""

    path: str | None = None
    text = ""
    variables: Mapping[str, str] = {}


def apply(root: str) -> bool:
    """Make this project's file the one in force, as it is now. Returns whether that changed anything."""
    path = os.path.join(root, ".env")
    text, _Applied.path = project.read_text(path), path
    if text == _Applied.text:
        return False
    entries = _entries(text, path) if text else {}
    for name, value in _Applied.variables.items():
        if os.environ.get(name) == value:
            del os.environ[name]
    wanted = (name for name in entries if not name.startswith(_LOOKED_UP) and not re.fullmatch(_NEVER_SET, name))
    _Applied.text, _Applied.variables = text, {name: entries[name] for name in wanted if name not in os.environ}
    os.environ.update(_Applied.variables)
    return True


def with_prefix(prefix: str) -> dict[str, str]:
    """The file's connections or Variables, by their upper-case names without the prefix."""
    path = _Applied.path or os.path.join(project.root(), ".env")
    entries = _entries(text, path) if (text := project.read_text(path)) else {}
    return {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}


@functools.lru_cache(maxsize=4)
def _entries(text: str, path: str) -> dict[str, str]:
    from dotenv.parser import parse_stream

    entries: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            raise FlownbError(f"{path} can't be read: line {binding.original.line} is not NAME=VALUE.")
        if binding.key and binding.value is not None:
            is_literal = binding.original.string.partition("=")[2].lstrip().startswith("'")
            entries[binding.key] = binding.value if is_literal else _expanded(binding.value, entries)
            masking.remember_environment_variable(binding.key, entries[binding.key])
    return entries


def _expanded(value: str, earlier: Mapping[str, str]) -> str:
    """`${NAME}` and `${NAME:-default}`."""
    return re.sub(
        r"\$\{(\w+)(?::?-([^}]*))?\}", lambda m: os.environ.get(m[1]) or earlier.get(m[1]) or m[2] or "", value
    )
