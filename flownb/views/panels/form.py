"""The form that starts a run: a date, and a field for each of the DAG's params."""

import json
from collections.abc import Iterable
from typing import Any

from flownb.model.errors import FlownbError
from flownb.model.params import NOTSET, Param, ParamsDict
from flownb.secrets.masking import MASK, mask_value
from flownb.views.html import Markup, join, tag

_DATE_HELP = "A date alone means the first scheduled run of that day, or with no schedule its midnight."
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string"}


def run_form(params: ParamsDict, day: str, date_help: str = _DATE_HELP, **attributes: str) -> Markup:
    clock = tag("input", type="time", name="time", aria_label="Time")
    when = join([tag("input", type="date", name="date", value=day, aria_label="Logical date"), " ", clock])
    rows = [form_row("Logical date", when, date_help)]
    for name, param in params.items():
        rows.append(form_row(param.schema.get("title") or name, _field(name, param), param.description))
    other = tag("textarea", name="conf", rows=1, aria_label="Other conf", placeholder='{"name": "value"}')
    rows.append(form_row("Other conf", other))
    return form(rows, "Start the run", **attributes)


def form(rows: Iterable[Markup], submit_label: str, **attributes: str) -> Markup:
    return tag("form", *rows, tag("button", submit_label, class_="fnb-primary"), class_="fnb-form", **attributes)


def read_form(params: ParamsDict, fields: Iterable[tuple[str, str]]) -> tuple[str | None, dict[str, Any]]:
    """The date, and as conf the params that the user changed."""
    given = {name: text.replace("\r\n", "\n") for name, text in fields}
    if given.get("time") and not given.get("date"):
        raise FlownbError("The run has a time but no date. Pick a date, or clear the time.")
    conf = _other_conf(given.get("conf", ""))
    for name, param in params.items():
        text = given.get(f"param {name}", "false" if _kind(param) == "boolean" else "")
        default = _default_text(name, param)
        if text != default:
            if MASK in text and MASK in default:
                raise FlownbError(f"The param {name!r} has {MASK} in place of a secret. Type all of it, or leave it.")
            conf[name] = _value(name, param, text)
    return "T".join(filter(None, [given.get("date"), given.get("time")])) or None, conf


def form_row(label: str, field: Markup, help_text: str | None = None) -> Markup:
    return join([tag("span", label), tag("div", field, tag("small", help_text, class_="fnb-muted"))])


def _other_conf(text: str) -> dict[str, Any]:
    try:
        conf = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise FlownbError(f"The other conf is not JSON: {error}.") from None
    if not isinstance(conf, dict):
        raise FlownbError('The other conf must be a JSON object, such as {"limit": 10}.')
    return conf


def _types(param: Param) -> list[str]:
    declared = param.schema.get("type") or []
    return [declared] if isinstance(declared, str) else list(declared)


def _kind(param: Param) -> str:
    """The sort of field. Whatever no simpler field can hold is typed as JSON."""
    if "enum" in param.schema:
        return "choice"
    types = [name for name in _types(param) if name != "null"] or [_KINDS.get(type(param.value), "json")]
    if types == ["boolean"] and not isinstance(param.value, bool):
        return "json"
    return types[0] if len(types) == 1 and types[0] in _KINDS.values() else "json"


def _default_text(name: str, param: Param) -> str:
    if param.value is NOTSET or (param.value is None and _kind(param) != "choice"):
        return ""
    value = mask_value(param.value, name)
    return str(value) if _kind(param) == "string" else json.dumps(value, default=str)


def _field(name: str, param: Param) -> Markup:
    kind, text = _kind(param), _default_text(name, param)
    common = {"name": f"param {name}", "aria_label": name, "required": param.value is NOTSET}
    if kind == "choice":
        options = {json.dumps(option, default=str): option for option in param.schema["enum"]}
        options = options if text in options else {text: text, **options}
        choices = (tag("option", str(label), value=value, selected=value == text) for value, label in options.items())
        return tag("select", *choices, **common)
    if kind == "boolean":
        return tag("input", type="checkbox", value="true", checked=param.value, **common)
    if kind in ("integer", "number"):
        # Without a declared type, a whole default does not rule out a fraction.
        step = 1 if "integer" in _types(param) else "any"
        limits = {end: str(param.schema[f"{end}imum"]) for end in ("min", "max") if f"{end}imum" in param.schema}
        return tag("input", type="number", value=text, step=step, **limits, **common)
    if kind == "json" or "\n" in text:
        # A browser drops one line break at the start of a textarea.
        return tag("textarea", "\n" + text, rows=2, placeholder="JSON" if kind == "json" else None, **common)
    return tag("input", type="date" if param.schema.get("format") == "date" else "text", value=text, **common)


def _value(name: str, param: Param, text: str) -> Any:
    kind = _kind(param)
    if kind == "string":
        return None if not text and "null" in _types(param) else text
    if not text.strip():
        return None
    try:
        if kind in ("integer", "number"):
            return int(text) if text.lstrip("-").isdigit() else float(text)
        return json.loads(text)
    except ValueError as error:
        raise FlownbError(f'The param {name!r} must be JSON, such as "text", [1, 2] or {{"a": 1}}: {error}.') from None
