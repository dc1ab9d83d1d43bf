"""`flownb.upgrade`, as a list of steps."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from flownb.line_diff import LineMatcher, unified_diff
from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.secrets.masking import mask
from flownb.upgrader import working_copy
from flownb.upgrader.plan import Change, Plan, Verification
from flownb.upgrader.processes import in_new_process
from flownb.upgrader.report import Remark, Upgrade

AnyPath = str | os.PathLike[str]


def upgrade(
    folder: AnyPath, to: int | str = 3, *, diff: bool = False, force: bool = False, verify_with: AnyPath | None = None
) -> Upgrade:
    """Convert an Airflow 2 or 1.10 project for Airflow 3, in place, and list what must be done by hand.

    Its DAG files are loaded, before and after, to verify them. No task runs.

    to: a release such as "3.1", or 3 for every release of Airflow 3.
    diff: write nothing, and report the changes.
    force: also change files that have uncommitted changes.
    verify_with: the Python of an environment with Airflow 3, which must find the same tasks, edges and runs.

    >>> from pathlib import Path
    >>> Path("old").mkdir()
    >>> _ = Path("old/sales.py").write_text("from airflow import DAG\\nsales = DAG('sales', schedule_interval=None)\\n")
    >>> flownb.upgrade("old", to=3).converted
    ['sales']
    """
    path, target = _existing(folder), _target(to)
    python = _interpreter(verify_with) if verify_with else None
    now = dates.now().replace(microsecond=0)
    arguments = path, target, now, not (diff or force), python
    plan, verification = in_new_process("flownb.upgrader.planner", "plan_and_verify", *arguments)
    withheld = _withhold_differing(plan, verification)
    report = _report(path, plan, verification, withheld, is_written=not diff)
    if diff:
        changes = sorted(plan.changes.items())
        parts = (unified_diff(file.text, text, name.relative_to(path).as_posix()) for name, (file, text) in changes)
        report.diff = mask("".join(parts))
    elif plan.changes:
        report.backup = working_copy.write(path, plan.changes.values())
    return report


def _existing(folder: AnyPath) -> Path:
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        advice = " To convert one file, use export with --airflow 3." if path.exists() else ""
        raise FlownbError(f"{folder} is not a folder.{advice}")
    return path


def _target(to: int | str) -> Target:
    target = Target.named(to)
    if target.version != 3 or (str(to).count(".") == 2 and to != target.last_patch):
        known = ", ".join(Target.named(3).releases)
        raise FlownbError(f"upgrade writes for Airflow 3, or for one of {known}, not for {to}.")
    return target


def _interpreter(verify_with: AnyPath) -> str:
    from flownb.exporter.verify.real_airflow import interpreter

    return interpreter(verify_with)


def _withhold_differing(plan: Plan, verification: Verification) -> dict[Path, Change]:
    """A file whose DAG would run differently stays as it is, so that the next upgrade finds it again."""
    withheld: dict[Path, Change] = {}
    for each in plan.dag_files:
        verdict = verification.verdicts.get(each.file.path)
        for dag_id, difference in verdict.differences.items() if verdict else ():
            paths = each.declarations or {each.file.path}
            withheld |= {path: plan.changes.pop(path) for path in paths if path in plan.changes}
            names = ", ".join(sorted(path.name for path in paths))
            advice = "Give DAG(...) its schedule= and catchup= directly, and make the tasks the same on each load."
            text = f"{dag_id} would change, so {names} was left as it is: {difference}. {advice}"
            plan.left.append(Remark(each.file.path, 0, text))
    return withheld


def _report(
    folder: Path, plan: Plan, verification: Verification, withheld: dict[Path, Change], is_written: bool
) -> Upgrade:
    for each in plan.unknown_imports:
        if not verification.version:
            text = f"flownb doesn't know whether Airflow 3 has {each.text}. Ask it with --verify-with."
            plan.left.append(each._replace(text=text))
        elif each.text not in verification.importable:
            plan.left.append(each._replace(text=f"Airflow {verification.version} has no {each.text}. Do without it."))
    unfinished = {each.file for each in plan.left} | withheld.keys()
    converted: list[str] = []
    unconverted: list[str] = []
    faults: list[Remark] = []
    for before in plan.dag_files:
        verdict, is_finished = verification.verdicts.get(before.file.path), unfinished.isdisjoint(before.uses)
        failing = verdict.faults if verdict else {}
        # What fails in a file with something left is most likely that, which is listed already.
        faults += [fault for each in failing.values() for fault in each if is_finished]
        for dag_id in before.dag_ids or ():
            (converted if is_finished and not failing.keys() & {"", dag_id} else unconverted).append(dag_id)
        if before.dag_ids is None and before.declarations:
            unconverted.append(before.file.path.name)

    def listed(remarks: Iterable[Remark], moved: Iterable[Remark] = ()) -> list[Remark]:
        """`remarks` have the lines of the files as they were, and `moved` those of the changed files."""
        found = [_renumbered(each, plan, forward=True) if is_written else each for each in remarks]
        found += [each if is_written else _renumbered(each, plan, forward=False) for each in moved]
        return _once(folder, found)

    changed = sorted(path.relative_to(folder) for path in plan.changes)
    notes = [each for each in plan.notes if each.file not in withheld]
    return Upgrade(
        folder, changed, converted, unconverted, listed(plan.left, faults), listed(notes), verification.compared
    )


def _renumbered(remark: Remark, plan: Plan, forward: bool) -> Remark:
    if not (remark.line and remark.file and (change := plan.changes.get(remark.file))):
        return remark
    texts = (change.file.text, change.text) if forward else (change.text, change.file.text)
    matcher = LineMatcher(texts[0].split("\n"), texts[1].split("\n"))
    _, start, _, new_start, new_end = next(each for each in matcher.get_opcodes() if each[2] >= remark.line)
    return remark._replace(line=max(1, min(new_start + remark.line - start, new_end)))


def _once(folder: Path, remarks: list[Remark]) -> list[Remark]:
    """In order, without repeats. One with no line is dropped if another has its text and a line."""
    placed = {each.text for each in remarks if each.line}
    kept = {
        Remark(each.file and Path(os.path.relpath(each.file, folder)), each.line, mask(each.text))
        for each in set(remarks)
        if each.line or each.text not in placed
    }
    return sorted(kept, key=lambda each: (each.file or Path(), each.line, each.text))
