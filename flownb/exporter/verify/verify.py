"""Shows that an export means what its source does, or says where it does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from flownb.checks import code, tasks
from flownb.exporter.draft import AnyPath, Draft
from flownb.exporter.errors import Refused
from flownb.exporter.rewrite.context_values import CannotCarry, ContextValues
from flownb.exporter.verify import libraries, outcomes, real_airflow
from flownb.exporter.verify.clean_process import FreshProcess
from flownb.exporter.verify.compare import Comparison, Difference, rewritten_functions
from flownb.exporter.verify.snapshot import Describer
from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.model.releases import Target, release_of
from flownb.secrets import masking
from flownb.source import kernel
from flownb.source.program.program import Program
from flownb.source.tracer.values import name_of

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_SHOWN = 8
_LIVE_FIX = (
    "A cell was edited or run again since the cells that use it, a value was changed in a way that export can't "
    "follow, or it differs each time it is computed. Run the cells again in order, or restart and run all."
)
_LIBRARY_FIX = (
    "Mark the line that does this with `# flownb: keep`, or with `# flownb: skip` if the DAG is to do without it. "
    "If no cell does it any more, restart the kernel and run all cells."
)
_FILE_FIX = (
    "The value differs each time it is computed, or comes from code that export can't rewrite, such as a module or "
    "a dict of arguments. Compute it inside a task, or write it out where the DAG or the task is made."
)


@dataclass
class Verification:
    """What was found to be the same, what was not compared, what a run found to differ, and notes."""

    same: list[str]
    not_compared: list[str]
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(draft: Draft, fresh: FreshProcess, python: AnyPath | None, run: bool, date: str | None) -> Verification:
    """Compare the draft with its source: in a fresh process, on the Airflow of `python`, and by a run if asked."""
    python = python and real_airflow.interpreter(python)
    moment = dates.utc(dates.parse(date or dates.now().replace(microsecond=0))).isoformat() if run else None
    dags, target = draft.loaded.dags, draft.loaded.target
    # The project's cluster policies have changed a DAG that was loaded, and not one that was made in a kernel.
    fresh.load(draft.whole_text, draft.source.path, target, with_policies=all(dag.origin for dag in dags.values()))
    describer = Describer(str(draft.source.path), partial(_carried, draft.context_values))
    _require_same({dag_id: describer.dag(dag) for dag_id, dag in dags.items()}, fresh.facts(), draft)
    done = Verification([_compared(draft)], list(_not_compared(draft, describer.opaque, bool(python), run)))
    if kernel.shell() and any(dag.origin is None for dag in draft.loaded.read.live.values()):
        _compare_libraries(draft, fresh, done)
    if python:
        answer = real_airflow.ask(str(python), draft.folder, draft.path.name, draft.needs, moment)
        _require_among(answer["version"], target)
        real_airflow.require_same_graphs(answer, dags, target.version)
        done.same.append(f"Airflow {answer['version']} reads the same tasks and edges")
        if moment:
            _compare_runs(dags, moment, answer["outcomes"], f"on Airflow {answer['version']}", done)
    elif moment:
        _compare_runs(dags, moment, fresh.run(moment), "from the file", done)
    return done


def _require_among(version: str, target: Target) -> None:
    release = release_of(version)
    if release in Target.named(target.version).releases and release not in target.releases:
        raise FlownbError(
            f"The file is for Airflow {target}, and --verify-with has Airflow {version}. Add --airflow {release}."
        )


def _compare_libraries(draft: Draft, fresh: FreshProcess, done: Verification) -> None:
    """A difference that a skipped line may explain is what the user asked for, and so is only noted."""
    namespace = kernel.shell().user_ns
    wanted = libraries.watched(draft.loaded.read.program, draft.source.kinds.usage, namespace)
    here, there = libraries.library_facts(wanted, namespace), fresh.library_facts(wanted)
    differences = [
        masking.mask(f"{name} is {here.get(name, 'not set')} here, and {there.get(name, 'not set')} in the file")
        for name in sorted(here.keys() | there.keys())
        if here.get(name) != there.get(name)
    ]
    if differences and not draft.source.skipped:
        lines = "".join(f"\n- {each}" for each in differences[:_SHOWN])
        raise Refused(f"The file would not set up its libraries as this kernel has:{lines}\n{_LIBRARY_FIX}")
    done.notes += [f"{each}." for each in differences]
    if not differences and any(wanted.values()):
        done.same.append("its libraries are set up as the kernel's are, as far as flownb can read their settings")


def _compare_runs(
    dags: Mapping[str, Workflow], moment: str, theirs: Mapping[str, outcomes.Outcome], place: str, done: Verification
) -> None:
    ours = {dag_id: outcomes.outcome_here(dag, moment) for dag_id, dag in dags.items()}
    done.differences += [masking.mask(each) for each in outcomes.differences(ours, theirs, place)]
    if not done.differences:
        done.same.append(f"a run {place} gives the same states and XComs")
        failed = [dag_id for dag_id, each in ours.items() if each[outcomes.STATE] == "failed"]
        done.notes += [f"{dag_id} failed in both runs." for dag_id in failed]


def _compared(draft: Draft) -> str:
    count = sum(len(dag.task_dict) for dag in draft.loaded.dags.values())
    if draft.loaded.read.live:
        other = "the live DAG has"
    else:
        other = f"{draft.source.path.name} gives" + " from its needed statements" * (not draft.source.is_dag_file)
    return (
        f"loaded in a fresh process, the file has the same {count} task{'s' * (count != 1)}, edges, schedule, "
        f"arguments and values as {other}"
    )


def _not_compared(draft: Draft, opaque: set[str], on_airflow: bool, run: bool) -> Iterator[str]:
    if not run:
        yield "what the tasks compute (add --run)"
    if not on_airflow:
        yield "how Airflow itself reads the file (add --verify-with)"
    if code.reads_clock(draft.loaded.read.program):
        yield "dates and times, since the file reads the clock"
    if opaque:
        yield f"the state inside objects of the type {', '.join(sorted(opaque))}"


def _carried(values: ContextValues | None, text: str) -> str:
    """A text of the source, as the file has it."""
    try:
        return values.template(text) if values else text
    except CannotCarry:
        return text  # Not in the source as a template, or it would have been refused: documentation, say.


def _require_same(here: Mapping[str, Any], there: Mapping[str, Any], draft: Draft) -> None:
    if here == there:
        return
    source, program = draft.source, draft.loaded.read.program
    works = [work for dag in draft.loaded.dags.values() for work in tasks.work_of(dag, source)]
    comparison = Comparison(
        rewritten=rewritten_functions(program.tree, ast.parse(draft.whole_text)) | source.rewritten,
        task_cells={task_id for cells in source.task_inputs.values() for task_id in cells},
        unsettled={name_of(key) for work in works for key in work.effects.changes},
        reads_clock=code.reads_clock(program),
    )
    if found := list(islice(comparison.differences(dict(here), dict(there)), _SHOWN)):
        lines = "".join(f"\n- {each}{_place(each, program)}" for each in found)
        fix = _LIVE_FIX if draft.loaded.read.live else _FILE_FIX
        raise Refused(f"The file would not give the same DAG:{lines}\n{fix}")


def _place(difference: Difference, program: Program) -> str:
    """The statement that gives the value, or else the one that names the task or the DAG."""
    path = difference.path
    used = [path[at + 1] for at in range(len(path) - 1) if path[at] == "uses"]
    binders = (each for name in used[-1:] for each in reversed(program.statements) if name in each.effects.binds)
    name = path[2] if len(path) > 2 and path[1] == "task" else path[0]
    if statement := next(binders, None):
        return f" ({statement.where})"
    naming = re.compile(rf"""(["']|def ){re.escape(name.rpartition(".")[2])}["'(]""")
    lines = (number for number, line in enumerate(program.text.split("\n"), 1) if naming.search(line))
    return f" ({program.where(line)})" if (line := next(lines, 0)) else ""
