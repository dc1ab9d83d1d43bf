"""The context values that only one Airflow has, and how to get each from what the other has."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from flownb.model.dialect import DIALECTS, ONLY_IN_2, lacking_in_3
from flownb.model.timetables.ticks import PRESETS
from flownb.source.literals import duration

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_TEMPLATE_CODE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?P<owner>\b\w+\.|[.|]\s*)?\b(?P<name>[a-z_]\w*)\b(?!\s*=[^=])""")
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

    def __init__(self, dags: Iterable[Workflow], target: int) -> None:
        self._dags, self._target = list(dags), target
        self.lost = set(DIALECTS[5 - target].context_keys - DIALECTS[target].context_keys)
        self.neighbours_used = False
        # A run that assets trigger has no dates in Airflow 3.
        self._undated = target == 3 and all(
            type(dag.timetable).__name__ == "AssetTriggeredTimetable" for dag in self._dags
        )
        self.lost |= _DATED if self._undated else set()

    def recipe(self, name: str) -> Recipe:
        """Raises CannotCarry."""
        if self._undated and (name in _DATED or name.startswith(("execution", "next", "prev", "yester", "tomorrow"))):
            raise CannotCarry(f"in Airflow 3 a run that an asset triggers has no {name}. Use dag_run.run_after there.")
        if name == "prev_execution_date_success":
            return Recipe("prev_data_interval_start_success")
        if not (parts := re.fullmatch(r"(next_|prev_|yesterday_|tomorrow_)?(execution_date|ds|ds_nodash)", name)):
            raise CannotCarry(
                f"Airflow {self._target} has no {name} in its context. {_ADVICE.get(name, 'Do without it.')}"
            )
        self.neighbours_used |= parts[1] in ("next_", "prev_")
        shifts = {"yesterday_": ".subtract(days=1)", "tomorrow_": ".add(days=1)"}
        shift = self._back_one_period(name) if parts[1] == "prev_" else shifts.get(parts[1], "")
        text = {"ds": ".strftime('%Y-%m-%d')", "ds_nodash": ".strftime('%Y%m%d')"}.get(parts[2], "")
        return Recipe("data_interval_end" if parts[1] == "next_" else "logical_date", shift + text)

    def _back_one_period(self, name: str) -> str:
        periods = {_period(dag) for dag in self._dags}
        if len(periods) > 1 or (period := periods.pop()) is None:
            raise CannotCarry(
                f"Airflow 3 has no {name}, and this schedule's runs are not evenly spaced in UTC, so it can't be "
                "worked out. Use data_interval_start and data_interval_end."
            )
        return f".subtract({period})" if period else ""

    def template(self, text: str) -> str:
        """The text with its Jinja code rewritten. It works on a string's source as on its value. Raises CannotCarry."""
        if "{{" not in text and "{%" not in text:
            return text
        own = set(re.findall(r"\{%-?\s*(?:set|for)\s+(\w+)", text))
        own |= {name for dag in self._dags for name in dag.user_defined_macros or ()}
        return _TEMPLATE_CODE.sub(lambda code: self._code(code[0], own), text)

    def _code(self, code: str, own: Collection[str]) -> str:
        carried = _NAME.sub(lambda word: self._word(word, own), code)
        is_one_name = re.fullmatch(r"\{+-?\s*\w+\s*-?\}+", code)
        return re.sub(r"(?<=[\s{-])\((.*)\)", r"\1", carried) if is_one_name else carried

    def _word(self, word: re.Match[str], own: Collection[str]) -> str:
        name, owner = word["name"], word["owner"]
        if owner in ("dag_run.", "ti.", "task_instance.") and name == "execution_date" and self._target == 3:
            return "dag_run.logical_date" if owner == "dag_run." else "logical_date"
        holder = {"ti.": "ti", "task_instance.": "ti", "dag_run.": "dag_run"}.get(owner)
        if holder and name in ONLY_IN_2[holder] and self._target == 3:
            raise CannotCarry(lacking_in_3(holder, name))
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


def _period(dag: Workflow) -> str | None:
    """The arguments of `subtract` that lead to the run before. Empty for a DAG that is only ever triggered."""
    if isinstance(dag.schedule, timedelta):
        return duration(dag.schedule)
    if not isinstance(dag.schedule, str) or str(dag.timezone) != "UTC":
        return "" if dag.schedule is None else None
    cron = " ".join(PRESETS.get(dag.schedule, dag.schedule).lower().split())
    found = ((re.fullmatch(pattern, cron), period) for pattern, period in _PERIODS.items())
    return next((period.format(**match.groupdict()) for match, period in found if match), None)
