"""The context values that only one Airflow has, and how to get each from what the other has."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from flownb.exporter.rewrite.pushes import pushers
from flownb.model.dialect import DIALECTS, ONLY_IN_2, Dialect, lacking_in_3
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.model.timetables.interval import DataIntervalTimetable
from flownb.model.timetables.ticks import Every
from flownb.source.literals import duration
from flownb.source.needs import TEMPLATE_CODE

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

#: Also the code that a string leaves open, as in `"{{ execution_date.replace(" + hour + ") }}"`.
_CODE_OR_ITS_START = re.compile(TEMPLATE_CODE.pattern + r"|\{\{ ?[a-z].*", re.DOTALL)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?P<owner>\b\w+\.|[.|]\s*)?\b(?P<name>[a-z_]\w*)\b(?!\s*=[^=])""")
_PULL_WITHOUT_TASK = re.compile(
    r"""xcom_pull\((?![^)]*task_ids)(\s*(?=\))|\s*key\s*=\s*(?:(?P<quote>\\?["'])(?P<key>[^"'\\]*)(?P=quote))?)"""
)
_DATED = {
    "ds",
    "ds_nodash",
    "ts",
    "ts_nodash",
    "ts_nodash_with_tz",
    "logical_date",
    "data_interval_start",
    "data_interval_end",
}
_ADVICE = {
    "conf": "Use airflow.sdk.conf for Airflow's settings, or dag_run.conf for the run's.",
    "triggering_dataset_events": "Its successor, triggering_asset_events, is keyed by Asset and not by URI.",
    "triggering_asset_events": "Its forerunner, triggering_dataset_events, is keyed by URI and not by Asset.",
}
_SCHEDULE_ATTRIBUTES = ("schedule_interval", "normalized_schedule_interval", "following_schedule", "previous_schedule")
_DATABASE_METHODS = {
    "dag": "get_dagrun get_last_dagrun get_task_instances create_dagrun clear get_active_runs latest_execution_date",
    "dag_run": "get_task_instance get_task_instances get_previous_dagrun get_dag set_state",
    "ti": "clear_xcom_data previous_ti previous_ti_success get_previous_execution_date set_state refresh_from_db",
}
# Cron expressions whose runs are evenly spaced in UTC.
_PERIODS = {
    r"\d+ \* \* \* \*": "hours=1",
    r"\d+ \d+ \* \* \*": "days=1",
    r"\d+ \d+ \* \* (\d|[a-z]{3})": "weeks=1",
    r"\d+ \d+ (1?\d|2[0-8]) \* \*": "months=1",
    r"\d+ \d+ (1?\d|2[0-8]) \d+ \*": "years=1",
    r"\*/(?P<n>[1-6]|10|12|15|20|30) \* \* \* \*": "minutes={n}",
    r"\d+ \*/(?P<n>[1-4]|6|8|12) \* \* \*": "hours={n}",
}


class CannotCarry(Exception):
    """Its text says why, and what to do."""


class Recipe(NamedTuple):
    """A value as `source`, which the target has, followed by `steps`."""

    source: str
    steps: str = ""


class ContextValues:
    """For DAGs that move to the Airflow `target`."""

    def __init__(self, dags: Iterable[Workflow], target: Dialect) -> None:
        self._dags, self._target = list(dags), target
        self.lost = {key for each in DIALECTS.values() for key in each.context_keys} - target.context_keys
        self.neighbours_used = False
        # A run that assets trigger has no dates in Airflow 3.
        kinds = {type(dag.timetable).__name__ for dag in self._dags}
        self._undated = not target.always_dated and kinds == {"AssetTriggeredTimetable"}
        self.lost |= _DATED if self._undated else set()

    def recipe(self, name: str) -> Recipe:
        """Raises CannotCarry."""
        if self._undated and (name in _DATED or name.startswith(("execution", "next", "prev", "yester", "tomorrow"))):
            raise CannotCarry(f"in Airflow 3 a run that an asset triggers has no {name}. Use dag_run.run_after there.")
        if name == "prev_execution_date_success":
            return Recipe("prev_data_interval_start_success")
        if not (parts := re.fullmatch(r"(next_|prev_|yesterday_|tomorrow_)?(execution_date|ds|ds_nodash)", name)):
            raise CannotCarry(
                f"Airflow {self._target.version} has no {name} in its context. {_ADVICE.get(name, 'Do without it.')}"
            )
        self.neighbours_used |= parts[1] in ("next_", "prev_")
        shifts = {"yesterday_": ".subtract(days=1)", "tomorrow_": ".add(days=1)"}
        shift = self._back_one_period(name) if parts[1] == "prev_" else shifts.get(parts[1], "")
        text = {"ds": ".strftime('%Y-%m-%d')", "ds_nodash": ".strftime('%Y%m%d')"}.get(parts[2], "")
        return Recipe("data_interval_end" if parts[1] == "next_" else "logical_date", shift + text)

    def _back_one_period(self, name: str) -> str:
        periods = {period_of(dag) for dag in self._dags}
        if len(periods) != 1 or (period := periods.pop()) is None:
            raise CannotCarry(
                f"Airflow 3 has no {name}, and this schedule's runs are not evenly spaced in UTC, so it can't be "
                "worked out. Use data_interval_start and data_interval_end."
            )
        return f".subtract({period})" if period else ""

    def pusher(self, key: str | None) -> str:
        """The one task that pushes an XCom, which a pull without `task_ids` found in Airflow 2. Raises CannotCarry."""
        found = [pushers(dag, key) for dag in self._dags] if key and not self._target.query_style_pulls else []
        tasks = {task.task_id: task for each in found for task in each}
        if len(tasks) == 1 and not any(task.get_needs_expansion() for task in tasks.values()):
            return next(iter(tasks))
        hint = f" It may be pushed by {', '.join(list(tasks)[:5])}." if tasks else ""
        raise CannotCarry(
            "xcom_pull without task_ids looks at every task in Airflow 2, and only at its own in 3. "
            f"Give it task_ids=.{hint}"
        )

    def template(self, text: str, failed: Callable[[int, str], None] | None = None) -> str:
        """The text with its Jinja code rewritten. It works on a string's source as on its value.

        Code that can't be carried raises CannotCarry. With `failed`, it stays, and that is told its line and why.
        """
        if not self._target.execution_date:  # A shell command's environment has the date too.
            text = text.replace("AIRFLOW_CTX_EXECUTION_DATE", "AIRFLOW_CTX_LOGICAL_DATE")
        if "{{" not in text and "{%" not in text:
            return text
        bound = re.findall(r"\{%-?\s*(?:(?:set|for)\s+([\w, ]+?)\s*(?:=|\bin\b|-?%)|macro\s+\w+\((.*?)\))", text)
        own = set(re.findall(r"\w+", " ".join(map("".join, bound))))
        # The context wins over a macro of the same name, so only one that Airflow 2 did not hide is the user's own.
        own |= {name for dag in self._dags for name in dag.user_defined_macros or ()} - DIALECTS[2].context_keys

        def carried(code: re.Match[str]) -> str:
            try:
                return self._code(code[0], own)
            except CannotCarry as error:
                if not failed:
                    raise
                failed(text.count("\n", 0, code.start()), str(error))
                return code[0]

        return _CODE_OR_ITS_START.sub(carried, text)

    def _pull(self, pull: re.Match[str]) -> str:
        if not pull["quote"]:
            task_id = self.pusher(None if pull[1].strip() else RETURN_KEY)
            raise CannotCarry(f"xcom_pull without task_ids looks at other tasks only in Airflow 2. Name {task_id}.")
        return f"{pull[0]}, task_ids={pull['quote']}{self.pusher(pull['key'])}{pull['quote']}"

    def _code(self, code: str, own: Collection[str]) -> str:
        carried = _NAME.sub(lambda word: self._word(word, own), _PULL_WITHOUT_TASK.sub(self._pull, code))
        is_one_name = re.fullmatch(r"\{+-?\s*\w+\s*-?\}+", code)
        return re.sub(r"(?<=[\s{-])\((.*)\)", r"\1", carried) if is_one_name else carried

    def _word(self, word: re.Match[str], own: Collection[str]) -> str:
        name, owner = word["name"], word["owner"]
        if (
            owner in ("dag_run.", "ti.", "task_instance.")
            and name == "execution_date"
            and not self._target.execution_date
        ):
            return "dag_run.logical_date" if owner == "dag_run." else "logical_date"
        holder = (owner or "").removesuffix(".").replace("task_instance", "ti")
        if not self._target.database_models and (advice := lacking_attribute(holder, name)):
            raise CannotCarry(advice)
        if owner and owner[:-1] in self.lost and owner[:-1] not in own:
            return f"{self._in_jinja(owner[:-1])}.{name}"
        return self._in_jinja(name) if name in self.lost and not owner and name not in own else word[0]

    def _in_jinja(self, name: str) -> str:
        """Without quotes, which might end the Python string that the template is in."""
        source, steps = self.recipe(name)
        shift, formatted, _ = steps.partition(".strftime")
        return (
            f"({source}{shift} | {'ds_nodash' if name.endswith('nodash') else 'ds'})" if formatted else source + shift
        )


def period_of(dag: Workflow) -> str | None:
    """The arguments of `subtract` that lead to the run before. Empty for a DAG that is only ever triggered."""
    ticks = dag.timetable.ticks if isinstance(dag.timetable, DataIntervalTimetable) else None
    if isinstance(ticks, Every):
        return duration(ticks.delta) if isinstance(ticks.delta, timedelta) else None
    if ticks is None or str(ticks.zone) != "UTC":
        return "" if dag.schedule is None else None
    found = ((re.fullmatch(pattern, ticks.expression.lower()), period) for pattern, period in _PERIODS.items())
    return next((period.format(**match.groupdict()) for match, period in found if match), None)


def lacking_attribute(owner: str, name: str) -> str | None:
    """What to say if only Airflow 2 has this attribute of `ti`, `dag_run` or `dag`."""
    if name in ONLY_IN_2.get(owner, ()):
        return lacking_in_3(owner, name)
    if name in _SCHEDULE_ATTRIBUTES and owner == "dag":
        return f"a DAG has no {name} in Airflow 3. Use the context's data interval."
    if name in _DATABASE_METHODS.get(owner, "").split():
        return f"Airflow 3 has no {owner}.{name}, since no DAG's code may reach its database. Use its REST API."
    return None
