"""The XComs of a run on a server, as the values that its tasks would receive."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from flownb.pull import values
from flownb.pull.client import Client, ServerError, path
from flownb.pull.values import NotTheValue


class Place(NamedTuple):
    task_id: str
    map_index: int
    key: str


class Text(NamedTuple):
    """Text from Airflow 2 that is also how Python prints a value, such as `12` or `[1]`."""

    text: str


def places(client: Client, run: str) -> list[Place]:
    """`run` is the run's path in the API."""
    listed = client.listed(f"{run}/taskInstances/~/xcomEntries", "xcom_entries", _place)
    return list(map(_place, listed))


def _place(entry: dict[str, Any]) -> Place:
    return Place(entry["task_id"], entry["map_index"], entry["key"])


def fetch(client: Client, run: str, place: Place) -> Any:
    """The value, a `Text`, or the `NotTheValue` that says why it can't be had."""
    where = run + path("taskInstances", place.task_id, "xcomEntries", place.key)

    def ask(**options: str) -> Any:
        return client.get(where, map_index=place.map_index, **options)["value"]

    try:
        if not client.dialect.api_displays_xcoms:
            return values.rebuilt(ask(), displayed=False)
        # Before 2.10 there is only the text.
        shown = ask(stringify="false") if _sends_json(client.release) else ask()
        if isinstance(shown, str) and values.literal(shown) is not shown:
            return Text(shown)
        if _has_keys_to_order(shown):
            shown = _in_order(shown, ask())
        if values.may_hide_collection(shown):
            shown = values.with_collections(shown, _deserialized(ask))
        return values.rebuilt(shown, displayed=True)
    except NotTheValue as problem:
        return problem
    except ServerError as error:
        if error.status not in (404, 413, 500):
            raise
        return NotTheValue(f"could not be read. {str(error).rstrip('.')}")


def settle_texts(found: dict[Place, Any], release: str, shell_tasks: Collection[str]) -> None:
    """Replace each `Text` by the text, or refuse it.

    Airflow 2 sends every value as text before 2.10, and also when it pickles XComs. One value of another type shows
    that this server does not. A shell command's output is text in any case.
    """
    sends_types = any(not isinstance(value, str | Text | NotTheValue | None) for value in found.values())
    for place, value in found.items():
        if isinstance(value, Text):
            is_text = (sends_types and _sends_json(release)) or place.task_id in shell_tasks
            doubt = f"may be the text {value.text!r:.60} or the value that prints so, since this server sent only text"
            found[place] = value.text if is_text else NotTheValue(doubt)


def _sends_json(release: str) -> bool:
    from packaging.version import Version

    return Version(release.partition("+")[0]).release >= (2, 10)


def _has_keys_to_order(value: Any) -> bool:
    if isinstance(value, dict):
        return len(value) > 1 or any(map(_has_keys_to_order, value.values()))
    return isinstance(value, list) and any(map(_has_keys_to_order, value))


def _in_order(value: Any, text: str) -> Any:
    """Airflow 2's JSON has its keys sorted, while its text has them as the task wrote them."""
    ordered = values.literal(text)
    if ordered != value:
        raise NotTheValue("holds NaN or infinity in a dict, and Airflow 2 then can't tell the order of its keys")
    return ordered


def _deserialized(ask: Any) -> Any:
    try:
        return ask(stringify="false", deserialize="true")
    except ServerError as error:
        if error.status != 400:
            raise
        raise NotTheValue(
            f"{values.MAY_BE_COLLECTION}. It would tell them apart with [api] enable_xcom_deserialize_support"
        ) from None
