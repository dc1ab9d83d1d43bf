"""The first line of a `%%dag` or `%%task` cell, read the same way by the kernel and by export."""

from __future__ import annotations

import argparse
import json
import keyword
import re
import shlex
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any, NoReturn
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flownb.model import dates
from flownb.model.assets import Asset
from flownb.model.errors import FlownbError, suggest
from flownb.model.states import TriggerRule

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw]?)")
_QUOTED_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|(?:^|\s)#.*""")
_TASK_DEFAULTS = ("retries", "retry_delay", "execution_timeout", "owner")


@dataclass(frozen=True)
class DagLine:
    """`arguments` are keyword arguments for `DAG`, and only those that the line gives."""

    dag_id: str
    variable: str
    airflow: int | str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments, with the dialect."""
        return self.arguments | ({"airflow": self.airflow} if self.airflow else {})


@dataclass(frozen=True)
class TaskLine:
    """`arguments` are keyword arguments for the operator. `run` is None when the notebook's setting decides."""

    task_id: str
    dag_id: str | None = None
    after: tuple[str, ...] = ()
    out: tuple[str, ...] = ()
    bash: bool = False
    run: bool | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    #: The connection of a `--sql` cell.
    conn: str | None = None
    #: The cell continues the task, rather than starts it.
    append: bool = False


def parse_dag(line: str) -> DagLine:
    """Read what follows `%dag` or `%%dag`."""
    given = dag_parser().read(line)
    dag_id = given.pop("dag_id")
    variable = given.pop("variable", None) or identifier(dag_id)
    if variable != identifier(variable):
        raise FlownbError(f"--as needs a Python name, such as {identifier(variable)}, not {variable!r}.")
    airflow = given.pop("airflow", None)
    if "timezone" in given and "start_date" not in given:
        raise FlownbError("--timezone needs --start, since a DAG takes its time zone from its start date.")
    zone = given.pop("timezone", UTC)
    for name in ("start_date", "end_date"):
        if name in given:
            given[name] = _moment(given[name], zone)
    if "params" in given:
        given["params"] = dict(given["params"])
    if defaults := {name: given.pop(name) for name in _TASK_DEFAULTS if name in given}:
        given["default_args"] = defaults
    return DagLine(dag_id, variable, airflow, dict(sorted(given.items(), key=_reading_order)))


@lru_cache(maxsize=64)
def parse_task(line: str) -> TaskLine:
    """Read what follows `%%task`."""
    given = task_parser().read(line)
    own = {name: given.pop(name) for name in ("task_id", "dag_id", "bash", "run", "conn", "append") if name in given}
    after, out = tuple(given.pop("after", ())), tuple(given.pop("out", ()))
    if out and own.get("bash"):
        raise FlownbError("--out names Python variables, and a --bash task has none. Its last line is its XCom.")
    if given.pop("sql", False) != ("conn" in own):
        raise FlownbError("--sql and --conn go together: %%task NAME --sql --conn ID.")
    if "conn" in own and (out or own.get("bash")):
        raise FlownbError("A --sql task takes neither --bash nor --out. Its rows are a variable named after it.")
    if own.get("append") and (given or own.get("bash") or "conn" in own):
        raise FlownbError(
            f"A cell with --append is Python, and takes only --dag, --after, --out and --run. "
            f"Give the other options to the first cell of {own['task_id']}."
        )
    return TaskLine(**own, after=after, out=out, arguments=given)


def identifier(name: str) -> str:
    """The Python name nearest to a DAG id or task id: `daily-sales` gives `daily_sales`."""
    name = re.sub(r"\W", "_", name)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


class LineParser(argparse.ArgumentParser):
    """Raises rather than exits, and leaves out the options that were not given."""

    def __init__(self, magic: str) -> None:
        super().__init__(magic, add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    @property
    def options(self) -> list[str]:
        return list(self._option_string_actions)

    def read(self, line: str) -> dict[str, Any]:
        given, extra = self.parse_known_args(words(line))
        if extra and extra[0].startswith("-"):
            option = extra[0].partition("=")[0]
            raise FlownbError(f"{self.prog} has no option {option}.{suggest(option, self.options)}")
        if extra:
            self.error(f"{' '.join(extra)!r} is left over. Put quotes round a value that has spaces")
        return vars(given)

    def error(self, message: str) -> NoReturn:
        raise FlownbError(f"{self.prog}: {message}. See {self.prog}? for the options.")


def words(line: str) -> list[str]:
    """Split a magic's line as a shell would, without a trailing comment."""
    try:
        return shlex.split(_QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line))
    except ValueError as error:
        raise FlownbError(f"{error} in: {line}") from None


@cache
def dag_parser() -> LineParser:
    parser = LineParser("%%dag")
    add = parser.add_argument
    add("dag_id", metavar="DAG_ID")
    add("--as", dest="variable", metavar="NAME", help="the variable to bind (default: the DAG id)")
    add("--schedule", type=_schedule, help='a preset (@daily), a quoted cron string ("0 6 * * *"), 6h, or assets')
    add("--start", dest="start_date", metavar="DATE", help="the start date, such as 2025-01-01")
    add("--end", dest="end_date", metavar="DATE", help="the end date")
    add("--timezone", "--tz", type=_zone, metavar="ZONE", help="such as Europe/Paris (default: UTC)")
    add("--catchup", action=argparse.BooleanOptionalAction, help="whether missed runs are made up for")
    add("--param", dest="params", type=_param, action="append", metavar="NAME=VALUE", help="VALUE is JSON or text")
    add("--tags", type=_names, action="extend", metavar="A,B")
    add("--description", metavar="TEXT")
    add("--max-active-runs", type=_count, metavar="N")
    add("--max-active-tasks", type=_count, metavar="N")
    add("--airflow", type=_airflow, metavar="VERSION", help="2 or 3, or a release such as 3.1")
    _add_task_defaults(parser)
    return parser


@cache
def task_parser() -> LineParser:
    parser = LineParser("%%task")
    add = parser.add_argument
    add("task_id", metavar="NAME")
    add("--dag", dest="dag_id", metavar="ID", help="its DAG (default: the one last declared)")
    add("--append", action="store_true", help="add this cell to the end of the task NAME, sharing its variables")
    add("--after", type=_names, action="extend", metavar="A,B", help="run after these, and prefer their variables")
    add("--out", type=_names, action="extend", metavar="X,Y", help="store these variables, changed in place or not")
    add("--bash", action="store_true", help="the cell is a shell script, and a Jinja template")
    add("--sql", action="store_true", help="the cell is SQL, and its rows are a DataFrame named after the task")
    add("--conn", metavar="ID", help="the connection for --sql")
    add("--run", action=argparse.BooleanOptionalAction, help="test the task at once")
    add("--trigger-rule", choices=[rule.value for rule in TriggerRule], metavar="RULE", help="such as all_done")
    add("--outlets", type=_assets, action="extend", metavar="URI,URI", help="the assets that it updates")
    add("--pool")
    add("--queue")
    add("--priority-weight", type=int, metavar="N")
    _add_task_defaults(parser)
    return parser


def _add_task_defaults(parser: LineParser) -> None:
    add = parser.add_argument
    add("--retries", type=_count, metavar="N")
    add("--retry-delay", type=_duration, metavar="TIME", help="such as 30s, 5m or 2h")
    add("--timeout", "--execution-timeout", dest="execution_timeout", type=_duration, metavar="TIME")
    add("--owner")


def _reading_order(argument: tuple[str, Any]) -> int:
    first = ("description", "schedule", "start_date", "end_date", "catchup")
    return first.index(argument[0]) if argument[0] in first else len(first)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _airflow(text: str) -> int | str:
    from flownb.model.releases import Target

    try:
        Target.named(text)
    except FlownbError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return int(text) if text.isdecimal() else text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time such as 30s, 5m, 2h or 1d")
    return timedelta(**{_UNITS[match[2] or "s"]: float(match[1])})


def _assets(text: str) -> list[Asset]:
    """A bare word is refused, since it could as well be meant as a variable that holds an asset."""
    for name in _names(text):
        if "://" not in name and not name.startswith("asset:"):
            raise argparse.ArgumentTypeError(
                f"give an asset's URI, such as s3://lake/{name}, or its name as asset:{name}"
            )
    return [Asset(name.removeprefix("asset:")) for name in _names(text)]


def _schedule(text: str) -> str | timedelta | list[Asset] | None:
    if "://" in text or text.startswith("asset:"):
        return _assets(text)
    if text.lower() == "none":
        return None
    return _duration(text) if _DURATION.fullmatch(text) and text[-1] in _UNITS else text


def _zone(text: str) -> tzinfo:
    try:
        return ZoneInfo(text)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time zone such as Europe/Paris") from None


def _moment(text: str, zone: tzinfo) -> datetime:
    return dates.parse(text, zone).astimezone(zone)


def _param(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
