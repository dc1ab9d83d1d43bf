"""Names and values in the code that flownb writes into a user's program."""

import builtins
import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from flownb.model.assets import Asset


class Writer:
    """Spells values, and collects the imports they need, without taking a name that the user's code has."""

    def __init__(self, taken: Iterable[str], imported: Mapping[str, str]) -> None:
        """`imported` has the dotted path of each name that nothing but an import binds."""
        self.taken = {*taken, *imported, *vars(builtins)}
        self.imports: list[str] = []
        self._names = {path: name for name, path in imported.items()}

    def fresh(self, *wishes: str) -> str:
        """The first of the names that is free, or else the last with a number."""
        name = next((wish for wish in wishes if wish not in self.taken), None)
        number = 1
        while name is None or name in self.taken:
            number += 1
            name = f"{wishes[-1]}_{number}"
        self.taken.add(name)
        return name

    def name(self, path: str) -> str:
        """How to say a module, or something in one, such as "datetime.timedelta"."""
        module, _, last = path.rpartition(".")
        if path not in self._names:
            if module == "datetime" and module in self._names:
                return f"{self._names[module]}.{last}"
            name = self._names[path] = self.fresh(last, f"{last}_")
            self.imports.append(
                (f"from {module} " if module else "") + f"import {last}" + f" as {name}" * (name != last)
            )
        return self._names[path]

    def arguments(self, arguments: Mapping[str, Any]) -> list[str]:
        return [f"{name}={self.value(value)}" for name, value in arguments.items()]

    def value(self, value: Any) -> str:
        match value:
            case str():
                return text_literal(value)
            case list():
                return f"[{', '.join(map(self.value, value))}]"
            case dict():
                return "{" + ", ".join(f"{self.value(key)}: {self.value(item)}" for key, item in value.items()) + "}"
            case Asset():
                return f"{self.name('airflow.Asset')}({text_literal(value.name)})"
            case timedelta():
                return f"{self.name('datetime.timedelta')}({duration(value)})"
            case datetime():
                fields = [*value.timetuple()[:6], value.microsecond]
                while len(fields) > 3 and not fields[-1]:
                    fields.pop()
                zone = text_literal(str(value.tzinfo))
                return f"{self.name('pendulum')}.datetime({', '.join(map(str, fields))}, tz={zone})"
            case float() if value - value != 0:
                return f'float("{value}")'
        return repr(value)


def duration(length: timedelta) -> str:
    """The argument of `timedelta` in the largest unit that fits."""
    for unit in ("days", "hours", "minutes", "seconds"):
        count, rest = divmod(length, timedelta(**{unit: 1}))
        if not rest and length:
            return f"{unit}={count}"
    return f"seconds={length.total_seconds():g}" if not length else f"seconds={length.total_seconds()!r}"


def text_literal(text: str) -> str:
    """Any text as a Python string, over several lines if it has several."""
    if "\n" not in text.rstrip("\n") or not text.replace("\n", "").replace("\t", "").isprintable():
        return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
    body = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return '"""\\\n' + (body[:-1] + '\\"' if text.endswith('"') and not text.endswith('"""') else body) + '"""'
