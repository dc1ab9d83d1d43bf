"""What a dry run returns."""

import textwrap
from collections.abc import Iterator
from typing import Any

import pandas

from flownb.views.html import tag


class DryRun(pandas.DataFrame):
    """A row for each task instance. It displays in full, where a plain DataFrame would cut the SQL short."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            row["hosts"] = ", ".join(map(_host, row["connections"]))
        columns = ["task_id", "map_index", "operator", "hosts", "sql", "rendered", "problem", "connections"]
        super().__init__(rows, columns=columns, dtype=object)  # type: ignore[call-arg]

    def as_json(self) -> Any:
        return self.to_dict("records")

    def __repr__(self) -> str:
        return "\n".join(["Dry run: nothing ran.", *(line for row in self.as_json() for line in _lines(row))])

    def _repr_html_(self) -> str:
        return str(tag("pre", repr(self)))


def _host(connection: dict[str, Any]) -> str:
    names = " → ".join(dict.fromkeys([connection["conn_id"], connection["uses"]]))
    return " ".join(
        filter(None, [names, connection["host"] and f"at {connection['host']}", f"({connection['status']})"])
    )


def _lines(row: dict[str, Any]) -> Iterator[str]:
    index = f"[{row['map_index']}]" if row["map_index"] >= 0 else ""
    yield f"\n{row['task_id']}{index}  {row['operator']}"
    others = {name: value for name, value in row["rendered"].items() if not name.endswith("conn_id")}
    for name, value in {"hosts": row["hosts"], **others, "sql": row["sql"], "problem": row["problem"]}.items():
        if value:
            text = str(value).strip()
            yield f"  {name}:" + ("\n" + textwrap.indent(text, "    ") if "\n" in text else f" {text}")
