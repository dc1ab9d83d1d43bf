"""DAGs, runs and task instances in plain words, for a terminal and for the headings of every other view.

`flownb run` ends with one of these, so what only some of them need is imported late.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import tzinfo

from flownb.model.errors import listed
from flownb.model.records import RunRecord, RunSetup, TaskRecord
from flownb.model.workflow import Workflow
from flownb.secrets.masking import mask, mask_value
from flownb.views.format import duration, instance_name, moment, plural, printable, run_state, state_name, task_state
from flownb.views.hints import reworded
from flownb.views.state.status import status_of
from flownb.views.theme import look

FAILURES_SHOWN = 3
NOTES_SHOWN = 12


def dag_facts(dag: Workflow) -> list[str]:
    """Its schedule, size and dialect."""
    from flownb.model.timetables.words import in_words

    schedule = "no schedule" if dag.schedule is None else in_words(dag)
    dialect = "Airflow 2 or 3" if dag.dialect_is_open else f"Airflow {dag.dialect.version}"
    return [schedule, plural(len(dag.task_dict), "task"), dialect]


def run_facts(run: RunRecord, zone: tzinfo) -> list[str]:
    """Its logical date and its data interval, in the DAG's time zone, and whether it is a rehearsal."""
    return _dates(run, zone) + ([f"rehearsal ({rehearsal(run.setup)})"] if run.setup.is_rehearsal else [])


def date_and_conf(run: RunRecord, zone: tzinfo) -> str:
    """What a run or a test was for, as the end of a sentence."""
    import json

    date = f"{moment(run.logical_date, zone)} {zone}" if run.logical_date else "no logical date"
    conf = f" with conf {json.dumps(mask_value(run.conf), ensure_ascii=False):.200}" if run.conf else ""
    return date + conf + (f" (a rehearsal: {rehearsal(run.setup)})" if run.setup.is_rehearsal else "")


def _dates(run: RunRecord, zone: tzinfo) -> list[str]:
    if run.logical_date is None:
        return [f"no logical date, triggered {moment(run.run_after, zone)} {zone}"]
    start, end = run.data_interval_start, run.data_interval_end
    if start is None or end is None:
        interval = "no interval"
    elif start == end:
        interval = "zero-length interval" + ("" if start == run.logical_date else f" at {moment(start, zone)}")
    else:
        interval = f"interval {moment(start, zone)} → {moment(end, zone)}"
    return [f"{moment(run.logical_date, zone)} {zone}", interval]


def rehearsal(setup: RunSetup) -> str:
    """What makes a run a rehearsal, such as `mocked page; warehouse → dev`. Empty for a real run."""
    parts = [f"pulled from {setup.pulled_from}"] if setup.pulled_from else []
    parts += [f"mocked {listed(setup.mocks)}"] if setup.mocks else []
    parts += [f"hand-made {kind} for {task_id}" for task_id, kind in setup.inputs.items()]
    parts += [f"{name} → {other}" for pairs in setup.redirects.values() for name, other in pairs.items()]
    return mask("; ".join(parts)) or ("follows from mocks or redirects" if setup.is_rehearsal else "")


def elapsed(run: RunRecord) -> str:
    return duration(run.end - run.start) if run.start and run.end else ""


def tally(records: Iterable[TaskRecord]) -> tuple[tuple[str, int], ...]:
    counts = Counter(map(task_state, records))
    return status_of(counts).counts if counts else ()


def notes(run: RunRecord, records: Sequence[TaskRecord]) -> list[str]:
    """What the user should know beside the result: reuse, mocks, and what the engine noted."""
    found = list(run.notes)
    for origin in ("reused", "mocked"):
        if any(note.startswith(origin.capitalize()) for note in run.notes):
            continue
        if names := list(dict.fromkeys(record.task_id for record in records if record.origin == origin)):
            found.append(f"{origin.capitalize()}, not run: {listed(names, 8)}.")
    for record in records:
        found += (note if record.task_id in note else f"{record.task_id}: {note}" for note in record.notes or ())
    found = list(dict.fromkeys(found))
    if len(found) > NOTES_SHOWN:
        found[NOTES_SHOWN:] = [f"And {plural(len(found) - NOTES_SHOWN, 'more note')}."]
    return [mask(reworded(note)) for note in found]


def failures(records: Iterable[TaskRecord]) -> tuple[list[TaskRecord], str]:
    """The failed instances to show in full, the earliest first, and a line about the rest."""
    failed = sorted((record for record in records if record.state == "failed"), key=lambda record: record.end or 0)
    by_cause = {(record.task_id, record.error): record for record in reversed(failed)}
    shown = [record for record in failed if by_cause[record.task_id, record.error] is record][:FAILURES_SHOWN]
    rest = len(failed) - len(shown)
    return shown, f"{rest:,} more failed. The run's task_instances has every error." if rest else ""


def run_text(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> str:
    counts = ", ".join(f"{count:,} {state_name(state)}" for state, count in tally(records))
    state, took = run_state(run), elapsed(run)
    lines = [
        f"{look(state).symbol} {run.dag_id}: {state}{took and f' in {took}'} ({counts or 'no tasks'})",
        "  " + " · ".join([*run_facts(run, dag.timezone), f"Airflow {run.dialect}"]),
        f"  {run.run_id}",
        *(f"  Note: {note}" for note in notes(run, records)),
    ]
    shown, rest = failures(records)
    lines += [f"\n✗ {instance_name(record)}\n{_traceback(record)}" for record in shown]
    return printable("\n".join([*lines, *filter(None, [rest])]))


def task_heading(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> str:
    """The state, date and notes of one instance, or of all those of a mapped task."""
    first, took = records[0], took_in_all(records)
    if len(records) == 1:
        name, state = instance_name(first), task_state(first)
        outcome = state_name(state)
    else:
        counts = tally(records)
        name, state = first.task_id, counts[0][0]
        outcome = ", ".join(f"{count:,} {state_name(each)}" for each, count in counts)
    lines = [
        f"{look(state).symbol} {name}: {outcome}{took and f' in {took}'}",
        "  " + " · ".join([*run_facts(run, dag.timezone), f"Airflow {run.dialect}"]),
        *(f"  Note: {note}" for note in notes(run, records)),
    ]
    return printable("\n".join(lines))


def task_text(dag: Workflow, run: RunRecord, records: Sequence[TaskRecord]) -> str:
    """`task_heading`, then the tracebacks or the output."""
    from flownb.views.results.values import as_text, output_of

    shown, rest = failures(records)
    lines = [task_heading(dag, run, records), *map(_traceback, shown)]
    if not shown and (output := output_of(run, records)) is not None:
        lines.append(as_text(output))
    return printable("\n".join([*lines, *filter(None, [rest])]))


def _traceback(record: TaskRecord) -> str:
    from flownb.views.results.failure import traceback

    return traceback(record)


def took_in_all(records: Iterable[TaskRecord]) -> str:
    seconds = [record.duration for record in records if record.duration is not None]
    return duration(sum(seconds)) if seconds else ""
