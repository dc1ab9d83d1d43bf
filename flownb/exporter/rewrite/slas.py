"""Airflow 3 has no SLAs. An upgrade turns one that covers a whole run into a deadline alert, and reports the rest."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from flownb import syntax_tree
from flownb.airflow_names.export_paths import releases_for
from flownb.exporter.rewrite.base import Argument, Problem, Rewrite, keywords_of
from flownb.exporter.rewrite.context_values import CannotCarry, period_of
from flownb.exporter.rewrite.dags import Site, dag_sites
from flownb.model.tasks.arguments import as_list

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_NOTE = (
    "the SLA is now a deadline for the whole run, counted from {start}. It also holds for runs triggered by hand, and "
    "its alert names the run, not the late tasks."
)


def carry_slas(rewrite: Rewrite) -> None:
    found = [] if rewrite.target.slas else list(_slas(rewrite))
    if not found:
        return
    reason = ""
    if rewrite.in_place and all(getattr(each.value, "value", "") is None for each in found):
        return
    if rewrite.in_place and rewrite.changes_dialect:
        try:
            return _as_deadline(rewrite, found)
        except CannotCarry as error:
            reason = f" It was not made a deadline, since {error}."
    for each in found:
        name = getattr(each.key, "arg", "sla")
        text = (
            f"Airflow 3 has no SLAs, so {name} would never fire.{reason} Remove it, and give the DAG a DeadlineAlert."
        )
        rewrite.problem(each.key, text)


def _slas(rewrite: Rewrite) -> Iterator[Argument]:
    """Each `sla` of a task or of default arguments, and each `sla_miss_callback`."""
    has_sla = any(task.sla for dag in rewrite.dags for task in dag.tasks)
    for call in rewrite.nodes(ast.Call):
        given = keywords_of(call)
        is_task = has_sla or {"task_id", "python_callable"} & given.keys() or ".task" in rewrite.path(call.func)
        for name in given.keys() & ({"sla", "sla_miss_callback"} if is_task else {"sla_miss_callback"}):
            yield Argument(given[name], given[name].value)
    for node in rewrite.nodes(ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == "sla" and (has_sla or _duration(rewrite, value)):
                yield Argument(key, value)


def _duration(rewrite: Rewrite, node: ast.expr) -> timedelta | None:
    """The value of a `timedelta(…)` that is written out."""
    call = rewrite.resolved(node)
    if not isinstance(call, ast.Call) or not rewrite.path(call.func).endswith((".timedelta", ".duration")):
        return None
    try:
        given = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        return timedelta(*map(ast.literal_eval, call.args), **given)
    except (ValueError, TypeError):
        return None


def _as_deadline(rewrite: Rewrite, found: list[Argument]) -> None:
    if rewrite.lacks("SyncCallback"):
        raise CannotCarry(
            f"that needs --to {releases_for('flownb', 'SyncCallback', rewrite.target.version)[0]} or later"
        )
    sites = list(dag_sites(rewrite))
    if len(sites) != 1 or not sites[0].dags or sites[0].unseen:
        raise CannotCarry("this file does not load and declare just one DAG")
    site, callback = sites[0], sites[0].given.get("sla_miss_callback")
    if any(dag.schedule is None for dag in site.dags):
        raise CannotCarry("Airflow 2 did not watch the SLAs of a DAG without a schedule either")
    limits = {task.sla for dag in site.dags for task in dag.tasks if task.sla}
    if len(limits) != 1 or not all(task.sla for dag in site.dags for task in dag.leaves):
        raise CannotCarry("a deadline is for a whole run, and the DAG's last tasks don't all have the same SLA")
    if {_duration(rewrite, each.value) for each in found if each != callback} != limits:
        raise CannotCarry("its length is not written out in this file")
    alert = _alert(rewrite, site, callback)
    period = _fixed_period(site.dags)
    interval = rewrite.writer.value(limits.pop())
    if period:
        interval = f"{rewrite.writer.value(period)} + {interval}"
    reference = f"{rewrite.airflow_name('DeadlineReference')}.DAGRUN_{'LOGICAL_DATE' if period else 'QUEUED_AT'}"
    arguments = f"{reference}, {interval}, {rewrite.airflow_name('SyncCallback')}({alert})"
    rewrite.add_arguments(site.node, [f"deadline={rewrite.airflow_name('DeadlineAlert')}({arguments})"])
    for each in found:
        rewrite.remove(each)
    start = "the end of its data interval" if period else "when it is queued"
    rewrite.notes.append(Problem(site.node.lineno, _NOTE.format(start=start)))


def _fixed_period(dags: list[Workflow]) -> timedelta | None:
    """An SLA counts from the end of the data interval, which is then this long after the logical date."""
    periods = {period_of(dag) for dag in dags}
    unit, _, count = (periods.pop() or "").partition("=")
    return None if periods or unit in ("", "months", "years") else timedelta(**{unit: float(count)})


def _alert(rewrite: Rewrite, site: Site, callback: Argument | None) -> str:
    """Define the function that does what Airflow 2 did for a missed SLA, and return its name."""
    recipients = {
        frozenset(address for task in dag.tasks if task.sla for address in as_list(task.email)) for dag in site.dags
    }
    addresses = sorted(recipients.pop())
    if recipients or any(address not in rewrite.text for address in addresses):
        raise CannotCarry("the addresses that it emails are not written out in this file")
    if callback and not (
        isinstance(callback.value, ast.Name | ast.Attribute)
        and all(_needs_only_text(dag.sla_miss_callback) for dag in site.dags)
    ):
        raise CannotCarry("its callback reads the DAG or the late tasks, which a deadline's callback is not given")
    run, late = rewrite.writer.fresh("run"), rewrite.writer.fresh("late")
    lines = [f'{run} = context["dag_run"]', f"{late} = f\"{{{run}['dag_id']}} on {{{run}['logical_date']}}\""]
    if callback:
        dag = f'{rewrite.writer.name("types.SimpleNamespace")}(dag_id={run}["dag_id"])'
        lines.append(f"{rewrite.edits.source(callback.value)}({dag}, {late}, {late}, [], [])")
    if addresses:
        home = rewrite.import_for("airflow.utils.email", "send_email")
        send, subject = rewrite.writer.name(".".join(home or ())), f'f"Deadline missed: {{{late}}}"'
        lines.append(f"{send}({rewrite.writer.value(addresses)}, {subject}, {late})")
    if not (callback or addresses):
        lines.append(f'print("Deadline missed:", {late})')
    body = "".join(f"\n    {line}" for line in lines)
    return rewrite.define("deadline_missed", lambda name: f"def {name}(context):{body}", site.node)


def _needs_only_text(callback: Any) -> bool:
    """Whether an SLA callback uses no more than the DAG's id and the two texts, and at most prints the rest."""
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(callback))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    if not isinstance(function, ast.FunctionDef):
        return False
    names = [each.arg for each in function.args.args]
    objects = {*names[:1], *names[3:], *([function.args.vararg.arg] if function.args.vararg else [])}
    harmless: set[ast.AST] = set()
    for node in syntax_tree.walk(function):
        if isinstance(node, ast.FormattedValue) or (isinstance(node, ast.Attribute) and node.attr == "dag_id"):
            harmless.add(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print":
            harmless.update(node.args)
    return all(node in harmless for node in syntax_tree.walk(function) if getattr(node, "id", "") in objects)
