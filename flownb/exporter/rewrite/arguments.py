"""Rewrites the arguments of DAGs and operators so that they mean on the target what they mean here."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from datetime import UTC, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from flownb.checks.tasks import callable_of
from flownb.exporter.rewrite.base import Rewrite, is_dag, keywords_of
from flownb.model import dates
from flownb.model.dialect import DIALECTS
from flownb.model.errors import Unsupported
from flownb.providers import retired
from flownb.source.literals import text_literal
from flownb.source.tracer.known_names import OPERATOR, is_ours

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_OLDER = DIALECTS[2].renamed
_DAG_NAMES = ("schedule_interval", "timetable", "concurrency")
_LOOKS_ONLY = ("default_view", "orientation", "full_filepath")  # Airflow 3's pages don't have these.
_NO_SLAS = "Airflow 3 has no SLAs, so {} would never fire. Remove it, and give the DAG a DeadlineAlert there."
# Of the standard operators, with the names that both Airflows take.
_RETIRED = {
    "skip_exit_code": "skip_on_exit_code",
    "use_task_execution_date": "use_task_logical_date",
    "use_task_execution_day": "use_task_logical_date",
}
# By the end of a callable's path: its arguments as Airflow 2 and Airflow 3 call them.
_RENAMED = {
    ".Variable.get": {"default_var": "default"},
    "TriggerDagRunOperator": {"execution_date": "logical_date"},
    "ExternalTaskMarker": {"execution_date": "logical_date"},
    "OrTimeSchedule": {"datasets": "assets"},
    "CronTriggerTimetable": {"cron": "expression"},
    "CronDataIntervalTimetable": {"cron": "expression"},
    ".DAG": {"fail_stop": "fail_fast"},
    ".dag": {"fail_stop": "fail_fast"},
}


def rewrite_arguments(rewrite: Rewrite) -> None:
    for site, dags in dag_sites(rewrite):
        _dag(rewrite, site, dags)
    for path, site, _ in rewrite.sites():
        if isinstance(site, ast.Call) and is_ours(path):
            _renamed(rewrite, path, site)
    for call in rewrite.nodes(ast.Call):
        if {"task_id", "python_callable"} & keywords_of(call).keys() or is_ours(rewrite.path(call.func)):
            _task(rewrite, call)
    if any(dag.dialect.version == 2 for dag in rewrite.dags.values()):
        _older_words(rewrite)
    if rewrite.target == 2:
        _refuse_what_came_with_3(rewrite)


def _refuse_what_came_with_3(rewrite: Rewrite) -> None:
    called = (callable_of(task) for dag in rewrite.dags.values() for task in dag.tasks)
    awaited = {function.__name__ for function in called if inspect.iscoroutinefunction(function)}
    for function in rewrite.nodes(ast.AsyncFunctionDef):
        if function.name in awaited:
            rewrite.refuse(function, "Airflow 2 has no async tasks. Call asyncio.run in a plain function.")
    for node in (*rewrite.nodes(ast.Constant), *rewrite.nodes(ast.Attribute)):
        if str(getattr(node, "attr", None) or getattr(node, "value", None)).lower() == "all_done_min_one_success":
            rewrite.refuse(node, "Airflow 2 has no trigger rule all_done_min_one_success. Choose another.")


def dag_sites(rewrite: Rewrite) -> Iterator[tuple[ast.expr, list[Workflow]]]:
    """Each `DAG(...)` and `@dag`, with the DAGs that it may have made."""
    named = []
    for path, site, function in rewrite.sites():
        if is_dag(path):
            given = [
                *getattr(site, "args", ()),
                *(each.value for each in keywords_of(site).values() if each.arg == "dag_id"),
            ]
            named.append((site, getattr(given[0], "value", None) if given else function and function.name))
    ids = {dag_id for _, dag_id in named if isinstance(dag_id, str)}
    others = [dag for dag_id, dag in rewrite.dags.items() if dag_id not in ids]
    for site, dag_id in named:
        yield site, [rewrite.dags[dag_id]] if isinstance(dag_id, str) and dag_id in rewrite.dags else others


def _dag(rewrite: Rewrite, site: ast.expr, dags: list[Workflow]) -> None:
    given, added = keywords_of(site), []
    for name, keyword in given.items():
        if name == "airflow" or (name in _LOOKS_ONLY and rewrite.target == 3):
            rewrite.edits.remove_argument(keyword)
        elif name in _DAG_NAMES:
            rewrite.edits.rename(keyword, _OLDER[name])
        elif name == "sla_miss_callback" and rewrite.target == 3 and rewrite.converted:
            rewrite.refuse(keyword, _NO_SLAS.format(name))
    if not dags:
        return
    _dates(rewrite, given, dags[0].timezone)
    if len(wrappers := {_timetable(rewrite, dag) for dag in dags}) > 1:
        rewrite.refuse(
            site,
            f"this makes DAGs with schedules of different kinds or time zones, which Airflow {rewrite.target} "
            "would read differently. Give each a timetable, such as CronDataIntervalTimetable(cron, timezone=...).",
        )
    before, after = wrappers.pop()
    if schedule := next((given[name] for name in ("schedule", "schedule_interval") if name in given), None):
        rewrite.edits.wrap(schedule.value, before, after)
    elif not any({"schedule", "schedule_interval", "timetable"} & dag.settings.keys() for dag in dags) and (
        # Airflow 2 takes its default schedule without a start date, but not the same one written out.
        rewrite.target == 3 or dags[0].start_date or dags[0] in rewrite.converted
    ):
        added.append(f"schedule={before}{rewrite.writer.value(dags[0].dialect.default_schedule)}{after}")
    if dags[0] in rewrite.converted and not any("catchup" in dag.settings for dag in dags):
        # Airflow 3 refuses to catch up without a start date, and there would be nothing to catch up on.
        added.append(f"catchup={all(dag.catchup and bool(dag.start_date) for dag in dags)}")
    rewrite.add_arguments(site, added)
    if rewrite.target == 2 and not (added or isinstance(site, ast.Call)):
        rewrite.edits.wrap(site, after="()")  # Its @dag needs them.


def _dates(rewrite: Rewrite, given: dict[str, ast.keyword], zone: tzinfo) -> None:
    """Airflow takes only a datetime, so one is written for a text or a `date(...)`."""
    for value in (given[name].value for name in ("start_date", "end_date") if name in given):
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            rewrite.edits.replace(value, rewrite.writer.value(dates.parse(value.value, zone)))
        elif isinstance(value, ast.Call) and rewrite.path(value.func) == "datetime.date":
            rewrite.edits.replace(value.func, rewrite.writer.name("datetime.datetime"))


def _timetable(rewrite: Rewrite, dag: Workflow) -> tuple[str, str]:
    """What goes round a bare cron string or timedelta, which Airflow 2 and 3 read differently."""
    kind = type(dag.timetable).__name__
    if dag not in rewrite.converted or dag.schedule is dag.timetable or not kind.startswith(("Cron", "Delta")):
        return "", ""
    zone = f", timezone={_zone(rewrite, dag.timezone)}" if kind.startswith("Cron") else ""
    return f"{rewrite.airflow_name(kind)}(", f"{zone})"


def _zone(rewrite: Rewrite, zone: tzinfo) -> str:
    if name := getattr(zone, "key", None):
        return text_literal(name)
    seconds = int((zone.utcoffset(None) or timedelta()).total_seconds())
    return f"{rewrite.writer.name('pendulum')}.fixed_timezone({seconds})" if seconds else '"UTC"'


def _renamed(rewrite: Rewrite, path: str, call: ast.Call) -> None:
    path = path.removesuffix(".partial")
    names = next((names for end, names in _RENAMED.items() if path.endswith(end)), {})
    names = names if rewrite.target == 3 else {new: old for old, new in names.items() if new != "logical_date"}
    module, _, name = path.rpartition(".")
    given = keywords_of(call)
    if rewrite.target == 3 and module.endswith(".Variable") and name in ("update", "setdefault"):
        rewrite.refuse(call, f"Airflow 3 has no Variable.{name}. Use get and set.")
    if retired.is_provider_module(module):
        successor = retired.successor(module, name)
        if successor.reshape or len({successor.renamed.get(each, each) for each in given}) < len(given):
            return _reshaped(rewrite, call, successor)
        names = dict(successor.renamed)
    if name == "CronTriggerTimetable" and rewrite.target == 2 and "run_immediately" in given:
        rewrite.refuse(call, "Airflow 2's CronTriggerTimetable has no run_immediately. Remove it.")
    if name == "Asset" and rewrite.target == 2 and (len(call.args) > 1 or given.keys() - {"uri", "extra"}):
        rewrite.refuse(call, "a Dataset of Airflow 2 has only a uri and extra. Give the Asset just those.")
    for old in names.keys() & given.keys():
        rewrite.edits.rename(given[old], names[old])
    return None


def _reshaped(rewrite: Rewrite, call: ast.Call, successor: retired.Successor) -> None:
    """A retired provider class whose successor takes its arguments in another shape, or one for several."""
    given = keywords_of(call)
    defaults = {name for dag in rewrite.dags.values() for name in dag.default_args}
    if len(given) < len(call.keywords) or defaults & successor.renamed.keys():
        rewrite.refuse(call, f"{successor.name} replaces this class, with other arguments. Write them out in the call.")
    alike: dict[str, ast.expr] = {}  # Expressions that are spelt the same count as equal.
    values = {
        name: each.value.value
        if isinstance(each.value, ast.Constant)
        else alike.setdefault(ast.dump(each.value), each.value)
        for name, each in given.items()
    }
    try:
        wanted = successor.arguments(values)
    except (Unsupported, TypeError, AttributeError) as error:
        rewrite.refuse(call, f"{successor.name} replaces this class, and its arguments can't be converted: {error}")

    def spelled(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{spelled(key)}: {spelled(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(spelled, value))}]"
        return rewrite.edits.source(value) if isinstance(value, ast.expr) else rewrite.writer.value(value)

    for name, keyword in given.items():
        new = successor.renamed.get(name, name)
        if new in wanted and wanted[new] == values[name]:
            rewrite.edits.rename(keyword, new)
            del wanted[new]
        else:
            rewrite.edits.remove_argument(keyword)
    rewrite.add_arguments(call, [f"{name}={spelled(value)}" for name, value in wanted.items()])


def _task(rewrite: Rewrite, call: ast.Call) -> None:
    given = keywords_of(call)
    if "provide_context" in given:
        rewrite.edits.remove_argument(given["provide_context"])
    if "sla" in given and rewrite.target == 3 and rewrite.converted:
        rewrite.refuse(given["sla"], _NO_SLAS.format("sla"))
    path = rewrite.path(call.func).removesuffix(".partial")
    if is_ours(path) and (OPERATOR.search(path) or ".task" in path):
        if not retired.is_provider_module(path.rpartition(".")[0]):
            _dates(rewrite, given, UTC)
            for old in _RETIRED.keys() & given.keys():
                rewrite.edits.rename(given[old], _RETIRED[old])
        for old in ("task_concurrency", "xcom_push"):
            if old in given and old not in retired.successor(*path.rpartition(".")[::2]).renamed:
                rewrite.edits.rename(given[old], _OLDER[old])


def _older_words(rewrite: Rewrite) -> None:
    """Trigger rules and default arguments that have been renamed."""
    rules = [each.value for each in rewrite.nodes(ast.keyword) if each.arg == "trigger_rule"]
    for node in rewrite.nodes(ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            name = getattr(key, "value", None)
            if key and name == "task_concurrency":
                rewrite.edits.replace(key, text_literal(_OLDER["task_concurrency"]))
            elif (
                key
                and name == "sla"
                and rewrite.target == 3
                and any(dag.default_args.get("sla") for dag in rewrite.converted)
            ):
                rewrite.refuse(key, _NO_SLAS.format("sla"))
            elif name == "trigger_rule":
                rules.append(value)
    for rule in rules:
        if isinstance(rule, ast.Constant) and rule.value in ("dummy", "none_failed_or_skipped"):
            rewrite.edits.replace(rule, text_literal(_OLDER[str(rule.value)]))
    for attribute in rewrite.nodes(ast.Attribute):
        if attribute.attr in ("DUMMY", "NONE_FAILED_OR_SKIPPED") and rewrite.path(attribute.value).endswith(
            ".TriggerRule"
        ):
            rewrite.edits.rename_attribute(attribute, _OLDER[attribute.attr.lower()].upper())
