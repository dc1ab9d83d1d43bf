"""Rewrites each `DAG(...)` and `@dag`, so that the target makes the same runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from datetime import timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

from flownb.exporter.rewrite.base import Argument, Rewrite, is_dag, keywords_of
from flownb.model import dates
from flownb.model.dialect import DIALECTS, Dialect
from flownb.source.literals import text_literal

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_SCHEDULES = ("schedule", "schedule_interval", "timetable")
_OLD_NAMES = ("schedule_interval", "timetable", "concurrency")
_LOOKS_ONLY = ("default_view", "orientation", "full_filepath")  # Airflow 3's pages don't have these.
_NOT_CRON = ("@once", "@continuous")
_DURATIONS = (".timedelta", ".duration", ".Duration", ".relativedelta")
_CONVERTER = """\
def {name}(schedule, timezone):
    \"""A cron string or a duration as the timetable that it stood for on Airflow {version}.\"""
    if isinstance(schedule, str) and schedule not in ("@once", "@continuous"):
        return {cron}(schedule, timezone=timezone)
    if hasattr(schedule, "days"):
        {delta}
    return schedule"""
_ALL_ARGUMENTS = """\
def {name}(**given):
    \"""The arguments of a DAG of Airflow 2, as those that give the same runs on Airflow 3.\"""
    renamed = {renamed}
    dropped = {dropped}
    given = {{renamed.get(name, name): value for name, value in given.items() if name not in dropped}}
    start = given.get("start_date") or (given.get("default_args") or {{}}).get("start_date")
    timezone = {pendulum}.instance(start, {zone}).timezone if hasattr(start, "tzinfo") else {zone}
    schedule = {converter}(given.get("schedule", {day}), timezone)
    return {{"catchup": {catchup}, **given, "schedule": schedule}}"""


class Site(NamedTuple):
    """A `DAG(...)` or a `@dag`."""

    node: ast.expr
    #: The loaded DAGs that it may have made.
    dags: list[Workflow]
    #: Its keyword arguments, with those of a `**dict` that is written out.
    given: dict[str, Argument]
    #: The other `**dict` arguments.
    unseen: list[ast.keyword]

    @property
    def schedule(self) -> Argument | None:
        return next((self.given[name] for name in _SCHEDULES if name in self.given), None)


def dag_sites(rewrite: Rewrite) -> Iterator[Site]:
    named = []
    for path, node, function in rewrite.sites:
        if is_dag(path):
            given, unseen = _arguments(rewrite, node)
            ids = [*getattr(node, "args", ()), *([given["dag_id"].value] if "dag_id" in given else [])]
            dag_id = getattr(rewrite.resolved(ids[0]), "value", None) if ids else function and function.name
            named.append((node, dag_id, given, unseen))
    known = {dag_id for _, dag_id, _, _ in named if isinstance(dag_id, str)}
    others = [dag for dag in rewrite.dags if dag.dag_id not in known]
    for node, dag_id, given, unseen in named:
        yield Site(node, [dag for dag in rewrite.dags if dag.dag_id == dag_id] or others, given, unseen)


def _arguments(rewrite: Rewrite, node: ast.expr) -> tuple[dict[str, Argument], list[ast.keyword]]:
    given = {name: Argument(each, each.value) for name, each in keywords_of(node).items()}
    unseen = []
    for keyword in (each for each in getattr(node, "keywords", ()) if not each.arg):
        # A dict that anything else names may have been changed, or may serve another call.
        uses = sum(each.id == getattr(keyword.value, "id", "") for each in rewrite.nodes(ast.Name))
        if uses <= 2 and (items := rewrite.items(keyword.value)) is not None:
            given |= items
        else:
            unseen.append(keyword)
    return given, unseen


def rewrite_dags(rewrite: Rewrite) -> None:
    for site in dag_sites(rewrite):
        for name, argument in site.given.items():
            if name == "airflow" or (name in _LOOKS_ONLY and not rewrite.target.schedule_interval):
                rewrite.remove(argument)
            elif name in _OLD_NAMES:
                rewrite.rename(argument, DIALECTS[2].renamed[name])
        if site.dags:
            rewrite_dates(rewrite, site.given, site.dags[0].timezone)
        elif not rewrite.in_place:
            continue
        source = rewrite.in_place.written_for if rewrite.in_place else site.dags[0].dialect
        added = _carried(rewrite, site, source) if source.version != rewrite.target.version else _stated(rewrite, site)
        rewrite.add_arguments(site.node, added)
        if not (rewrite.target.task_sdk or added or isinstance(site.node, ast.Call)):
            rewrite.edits.wrap(site.node, after="()")  # Only the SDK's @dag works without them.


def rewrite_dates(rewrite: Rewrite, given: dict[str, Argument], zone: tzinfo) -> None:
    """Airflow takes only a datetime, so one is written for a text or a `date(...)`."""
    for value in (given[name].value for name in ("start_date", "end_date") if name in given):
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            rewrite.edits.replace(value, rewrite.writer.value(dates.parse(value.value, zone)))
        elif isinstance(value, ast.Call) and rewrite.path(value.func) == "datetime.date":
            rewrite.edits.replace(value.func, rewrite.writer.name("datetime.datetime"))


def _stated(rewrite: Rewrite, site: Site) -> list[str]:
    """An export writes out the default schedule. Without a start date, Airflow 2 takes it only unwritten."""
    if rewrite.in_place or any(dag.settings.keys() & _SCHEDULES for dag in site.dags):
        return []
    if rewrite.target.schedule_needs_start_date and not site.dags[0].start_date:
        return []
    return [f"schedule={rewrite.writer.value(rewrite.target.default_schedule)}"]


def _carried(rewrite: Rewrite, site: Site, source: Dialect) -> list[str]:
    """Edit the schedule, and return the arguments that stand for the defaults of `source`."""
    timetables = _Timetables(rewrite, site, source)
    if site.unseen and _needs_unseen(site):
        timetables.convert_all_arguments()
        return []
    added, schedule = [], site.schedule
    if schedule:
        timetables.convert(schedule.value)
    elif not any(dag.settings.keys() & _SCHEDULES for dag in site.dags if site.unseen):
        default = rewrite.writer.value(source.default_schedule)
        added.append(f"schedule={timetables.name('Delta')}({default})" if source.default_schedule else "schedule=None")
    is_unscheduled = schedule and getattr(rewrite.resolved(schedule.value), "value", "") is None
    is_given = "catchup" in site.given or any("catchup" in dag.settings for dag in site.dags if site.unseen)
    # Airflow 3 refuses to catch up without a start date, and there would be nothing to catch up on.
    catchup = timetables.catchup and all(dag.start_date for dag in site.dags)
    if not is_given and not (rewrite.in_place and (is_unscheduled or catchup == rewrite.target.catchup)):
        added.append(f"catchup={catchup}")
    return added


def _needs_unseen(site: Site) -> bool:
    """Whether a `**dict` may hold an argument that has to change, or gives `catchup` to only some of the DAGs."""
    hidden = [dag.settings.keys() - site.given.keys() for dag in site.dags]
    changing = {*_SCHEDULES, *_OLD_NAMES, *_LOOKS_ONLY}
    return len({"catchup" in names for names in hidden}) != 1 or any(names & changing for names in hidden)


class _Timetables:
    """Airflow 2 and 3 read a bare cron string or duration differently, so each becomes a timetable.

    The expression decides, not the value that it had when it was loaded: `"@daily" if PRODUCTION else None`.
    """

    def __init__(self, rewrite: Rewrite, site: Site, source: Dialect) -> None:
        self._rewrite, self._site, self._source = rewrite, site, source
        self.catchup = rewrite.in_place.catchup if rewrite.in_place else source.catchup

    def name(self, kind: str) -> str:
        if lacking := self._rewrite.lacks(self._class(kind)):
            self._rewrite.problem(self._site.node, f"this schedule needs a timetable to keep its dates. {lacking}")
            return ""
        return self._rewrite.airflow_name(self._class(kind))

    def _class(self, kind: str) -> str:
        return f"{kind}{'DataInterval' if self._source.data_intervals else 'Trigger'}Timetable"

    def convert(self, node: ast.expr) -> None:
        rewrite = self._rewrite
        if isinstance(node, ast.IfExp):
            self.convert(node.body)
            self.convert(node.orelse)
        elif (kind := self._kind(rewrite.resolved(node))) == "Cron":
            rewrite.edits.wrap(node, f"{self.name(kind)}(", f", timezone={self._zone()})")
        elif kind == "Delta":
            rewrite.edits.wrap(node, f"{self.name(kind)}(", ")")
        elif kind == "unknown":
            rewrite.edits.wrap(node, f"{self._converter()}(", f", {self._zone()})")

    def _kind(self, node: ast.expr) -> str | None:
        """ "Cron", "Delta" or "unknown". None for a schedule that both read alike."""
        if isinstance(node, ast.Constant):
            return "Cron" if isinstance(node.value, str) and node.value not in _NOT_CRON else None
        called = self._rewrite.path(node.func) if isinstance(node, ast.Call) else ""
        if called.endswith(_DURATIONS):
            return "Delta"
        if isinstance(node, ast.List | ast.Tuple | ast.ListComp) or called.endswith("Timetable"):
            return None
        loaded = [dag.schedule for dag in self._site.dags]
        if loaded and all(each and not isinstance(each, str) and not hasattr(each, "days") for each in loaded):
            return None
        return "unknown"

    def _converter(self) -> str:
        if self._rewrite.lacks(self._class("Delta")) and not any(
            hasattr(dag.schedule, "days") for dag in self._site.dags
        ):
            delta = f'raise ValueError("A duration needs {self._class("Delta")}, which this Airflow may not have.")'
        else:
            delta = f"return {self.name('Delta')}(schedule)"
        facts = {"version": self._source.version, "cron": self.name("Cron"), "delta": delta}
        return self._define("as_timetable", _CONVERTER, facts)

    def _define(self, wish: str, source: str, facts: Mapping[str, object]) -> str:
        first = min((each.node for each in dag_sites(self._rewrite)), key=lambda node: node.lineno)
        return self._rewrite.define(wish, lambda name: source.format(name=name, **facts), first)

    def convert_all_arguments(self) -> None:
        """A dict that is not in sight is converted each time the file is loaded, with the arguments beside it."""
        rewrite, site = self._rewrite, self._site
        call, edits = site.node, rewrite.edits
        assert isinstance(call, ast.Call)
        if not rewrite.in_place or any(isinstance(each, ast.Starred) for each in call.args):
            advice = "Name them in the call, as schedule=… and catchup=…."
            text = f"Airflow 2 and 3 read schedule and catchup differently, and they may be in this dict. {advice}"
            rewrite.problem(site.unseen[0], text, blocks=True)
            return
        facts = {
            "converter": self._converter(),
            "day": rewrite.writer.value(self._source.default_schedule),
            "catchup": "bool(start)" if self.catchup else False,
            "renamed": rewrite.writer.value({name: self._source.renamed[name] for name in (*_OLD_NAMES, "fail_stop")}),
            "dropped": rewrite.writer.value(list(_LOOKS_ONLY)),
            "pendulum": rewrite.writer.name("pendulum"),
            "zone": text_literal(rewrite.in_place.timezone),
        }
        name = self._define("from_airflow_2", _ALL_ARGUMENTS, facts)
        edits.wrap(call.keywords[0], before=f"**{name}(")
        edits.wrap(call.keywords[-1], after=")")

    def _zone(self) -> str:
        """The DAG's time zone, which is that of its start date."""
        rewrite, site = self._rewrite, self._site
        zones = {_zone_source(rewrite, dag.timezone) for dag in site.dags}
        if len(zones) == 1:
            return zones.pop()
        default = text_literal(rewrite.in_place.timezone if rewrite.in_place else "UTC")
        start, defaults = site.given.get("start_date"), site.given.get("default_args")
        written = start or (defaults and (rewrite.items(defaults.value) or {}).get("start_date"))
        if written and isinstance(call := rewrite.resolved(written.value), ast.Call):
            path, zone = rewrite.path(call.func), keywords_of(call).get("tz")
            if path == "datetime.datetime" and "tzinfo" not in keywords_of(call) and len(call.args) < 8:
                return default
            if path.endswith(".days_ago") or (path == "pendulum.datetime" and not zone):
                return '"UTC"'
            if zone and isinstance(zone.value, ast.Constant):
                return rewrite.edits.source(zone.value)
        if start and not site.unseen:
            moment = rewrite.edits.edited_source(start.value)
        elif defaults and isinstance(defaults.value, ast.Name | ast.Attribute) and not site.unseen:
            moment = f'{rewrite.edits.source(defaults.value)}["start_date"]'
        else:
            advice = "Give it start_date=, or a timetable such as CronDataIntervalTimetable(cron, timezone=…)."
            rewrite.problem(site.node, f"the time zone of this schedule can't be told. {advice}", blocks=True)
            return default
        return f"{rewrite.writer.name('pendulum')}.instance({moment}, {default}).timezone"


def _zone_source(rewrite: Rewrite, zone: tzinfo) -> str:
    if name := getattr(zone, "key", None):
        return text_literal(name)
    seconds = int((zone.utcoffset(None) or timedelta()).total_seconds())
    return f"{rewrite.writer.name('pendulum')}.fixed_timezone({seconds})" if seconds else '"UTC"'
