"""Connections and Variables in the files people have: Airflow's exports, `.env` files and Astro's settings."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError
from flownb.secrets import connections, variables
from flownb.secrets.connection_uri import Fields, parse

LARGEST_FILE = 50_000_000


def connections_in(path: Path) -> dict[str, Fields]:
    """The connections in a file, by id."""
    document = _read(path)
    if astro := _astro_settings(document):
        listed = [{_astro_field(name): value for name, value in entry.items()} for entry in _list(astro, "connections")]
        entries = {str(entry["conn_id"]): entry for entry in listed if entry.get("conn_id")}
    else:
        entries = _entries(document, connections.PREFIX)
    for conn_id, entry in entries.items():
        if not isinstance(entry, str | dict):
            raise FlownbError(f"{path}: {conn_id} is not a connection. Expected a URI, or fields such as conn_type.")
    return {conn_id: parse(conn_id, entry) for conn_id, entry in entries.items()}


def variables_in(path: Path) -> dict[str, str]:
    """The Variables in a file, by key. A value that is not text becomes JSON, as on Airflow."""
    document = _read(path)
    if astro := _astro_settings(document):
        named = [entry for entry in _list(astro, "variables") if entry.get("variable_name")]
        entries = {str(entry["variable_name"]): entry.get("variable_value") for entry in named}
    else:
        entries = _entries(document, variables.PREFIX)
    return {key: _variable_text(value) for key, value in entries.items()}


def _variable_text(value: Any) -> str:
    if isinstance(value, dict) and set(value) == {"value", "description"}:  # How Airflow exports a described one.
        value = value["value"]
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, indent=2)


def _entries(document: Mapping[Any, Any], prefix: str) -> dict[str, Any]:
    """All entries, unless the file names them as environment variables: then those with `prefix`."""
    entries = {str(name): value for name, value in document.items()}
    if not any(name.startswith((connections.PREFIX, variables.PREFIX, "AIRFLOW__")) for name in entries):
        return entries
    return {name.removeprefix(prefix).lower(): value for name, value in entries.items() if name.startswith(prefix)}


def _astro_settings(document: Mapping[Any, Any]) -> Mapping[str, Any] | None:
    settings = document.get("airflow")
    is_astro = isinstance(settings, dict) and settings.keys() <= {"connections", "variables", "pools"}
    return settings if is_astro else None


def _astro_field(name: str) -> str:
    return name if name in ("conn_id", "conn_type") else str(name).removeprefix("conn_")


def _list(settings: Mapping[str, Any], section: str) -> list[dict[str, Any]]:
    entries = settings.get(section) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise FlownbError(f"In Astro's settings, airflow.{section} must be a list of entries with named fields.")
    return entries


def _read(path: Path) -> Mapping[Any, Any]:
    """Errors give a line number and never the line, which may hold a password."""
    kind = "env" if path.name.lower().startswith(".env") else path.suffix.lower().lstrip(".")
    readers = {"json": _read_json, "yaml": _read_yaml, "yml": _read_yaml, "env": _read_env}
    if kind not in readers:
        raise FlownbError(f"{path} is not a .json, .yaml or .env file.")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"it is larger than {LARGEST_FILE // 1_000_000} MB")
        text = path.read_text(encoding="utf-8-sig")
        document = readers[kind](text) if text.strip() else None
    except OSError as error:
        raise FlownbError(f"{path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FlownbError(f"{path} can't be read: save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise FlownbError(f"{path} can't be read: {error}.") from None
    if not isinstance(document, dict | None):
        raise FlownbError(f"{path} must map names to values, as the files of `airflow connections export` do.")
    return document or {}


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON") from None


def _read_yaml(text: str) -> Any:
    import yaml

    class AsTyped(yaml.SafeLoader):
        """Keeps a password such as 012345 or 2024-01-31 from becoming another number or a date."""

    def number_or_text(loader: AsTyped, node: Any) -> Any:
        value = yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
        return value if isinstance(value, int | float) and str(value) == node.value else node.value

    for tag in ("int", "float", "timestamp"):
        AsTyped.add_constructor(f"tag:yaml.org,2002:{tag}", number_or_text)
    try:
        return yaml.load(text, AsTyped)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{f'line {mark.line + 1}' if mark else 'it'} is not valid YAML") from None


def _read_env(text: str) -> dict[str, str]:
    from dotenv.parser import parse_stream

    entries = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            raise ValueError(f"line {binding.original.line} is not NAME=VALUE")
        if binding.key and binding.value is not None:
            # `airflow connections export` quotes nothing, and its lines have no comments.
            rest = binding.original.string.partition("=")[2].strip()
            is_export = not binding.key.startswith("AIRFLOW_") and not rest.startswith(("'", '"'))
            entries[binding.key] = rest if is_export else binding.value
    return entries
