"""The form that starts a run: a date, and a field for each of the DAG's params."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from flownb.model.errors import FlownbError
from flownb.model.params import NOTSET, Param, ParamsDict
from flownb.secrets.masking import MASK, mask_value
from flownb.views.html import Markup, join, tag

_DATE_HELP = "A date alone means the first scheduled run of that day, or with no schedule its midnight."
_MANUAL_HELP = "As a trigger at that time would be, in place of the schedule's run. With no date, it is dated now."
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string"}


class Filled(NamedTuple):
    """What the form holds when it opens."""

    when: datetime | None = None
    conf: Mapping[str, Any] = {}
    #: None leaves the choice out, where every run is a manual one.
    manual: bool | None = None


def run_form(params: ParamsDict, filled: Filled, date_help: str = _DATE_HELP, **attributes: str) -> Markup:
    when, conf, manual = filled
    day = tag("input", type="date", name="date", value=when and f"{when:%Y-%m-%d}", aria_label="Logical date")
    time = f"{when:%H:%M}" if when and (when.hour or when.minute) else None
    clock = tag("input", type="time", name="time", value=time, aria_label="Time")
    rows = [form_row("Logical date", join([day, " ", clock]), date_help)]
    if manual is not None:
        box = tag("input", type="checkbox", name="manual", checked=manual, aria_label="Manual run")
        rows.append(form_row("Manual run", box, _MANUAL_HELP))
    for name, param in params.items():
        field = _field(name, param, _text(name, param, conf.get(name, param.value)))
        rows.append(form_row(param.schema.get("title") or name, field, param.description))
    hints = {"aria_label": "Other conf", "placeholder": '{"name": "value"}'}
    rows.append(form_row("Other conf", tag("textarea", _other_text(params, conf), name="conf", rows=1, **hints)))
    return form(rows, "Start the run", **attributes)


def form(rows: Iterable[Markup], submit_label: str, **attributes: str) -> Markup:
    return tag("form", *rows, tag("button", submit_label, class_="fnb-primary"), class_="fnb-form", **attributes)


def read_form(
    params: ParamsDict, fields: Iterable[tuple[str, str]], filled: Filled | None = None
) -> tuple[str | None, dict[str, Any]]:
    """The date, and as conf what differs from the defaults. What is left as it was `filled` keeps its secrets."""
    given, earlier = {name: text.replace("\r\n", "\n") for name, text in fields}, filled.conf if filled else {}
    if given.get("time") and not given.get("date"):
        raise FlownbError("The run has a time but no date. Pick a date, or clear the time.")
    conf = _other_conf(given.get("conf", ""))
    for name in conf.keys() & earlier.keys():
        if conf[name] == mask_value(earlier[name], name):
            conf[name] = earlier[name]
        elif MASK in json.dumps(conf[name]):
            raise _masked(name)
    for name, param in params.items():
        text = given.get(f"param {name}", "false" if _kind(param) == "boolean" else "")
        default, shown = (_text(name, param, value) for value in (param.value, earlier.get(name, param.value)))
        if name in earlier and text == shown:
            conf[name] = earlier[name]
        elif text != default:
            if MASK in text and MASK in shown:
                raise _masked(name)
            conf[name] = _value(name, param, text)
    return "T".join(filter(None, [given.get("date"), given.get("time")])) or None, conf


def _masked(name: str) -> FlownbError:
    return FlownbError(f"The param {name!r} has {MASK} in place of a secret. Type all of it, or leave it.")


def form_row(label: str, field: Markup, help_text: str | None = None) -> Markup:
    return join([tag("span", label), tag("div", field, tag("small", help_text, class_="fnb-muted"))])


def _other_text(params: ParamsDict, conf: Mapping[str, Any]) -> str:
    other = {name: mask_value(value, name) for name, value in conf.items() if name not in params}
    return json.dumps(other, ensure_ascii=False) if other else ""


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


def _text(name: str, param: Param, value: object) -> str:
    if value is NOTSET or (value is None and _kind(param) != "choice"):
        return ""
    masked = mask_value(value, name)
    return str(masked) if _kind(param) == "string" else json.dumps(masked, default=str)


def _field(name: str, param: Param, text: str) -> Markup:
    kind = _kind(param)
    common = {"name": f"param {name}", "aria_label": name, "required": param.value is NOTSET}
    if kind == "choice":
        options = {json.dumps(option, default=str): option for option in param.schema["enum"]}
        options = options if text in options else {text: text, **options}
        choices = (tag("option", str(label), value=value, selected=value == text) for value, label in options.items())
        return tag("select", *choices, **common)
    if kind == "boolean":
        return tag("input", type="checkbox", value="true", checked=text == "true", **common)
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
