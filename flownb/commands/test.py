"""The edit loop's commands: test one task, see what is stale, debug, and forget."""

from __future__ import annotations

from argparse import ArgumentParser
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.api.debugging import Failures
    from flownb.model.records import RunRecord, TaskRecord
    from flownb.model.workflow import Workflow


class Editable(Protocol):
    """What these commands ask of the notebook, beyond `table.Notebook`."""

    failures: Failures

    def leave(self, dag: Workflow, task_id: str, variables: dict[str, Any]) -> list[str]:
        """Put a task's variables in the notebook, and return the names of those that it took."""

    def forget(self, dag: Workflow, node_id: str | None) -> None: ...


def _inputs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", help="a task's id")
    options.date_arguments(parser)
    options.how_arguments(parser)
    parser.add_argument("--upstream", action="store_true", help="first run what it needs that is missing or stale")
    parser.add_argument("--map-index", type=int, metavar="N", help="one instance of a mapped task")


def _test_arguments(parser: ArgumentParser) -> None:
    _inputs_arguments(parser)
    add = parser.add_argument
    add("--refresh", type=options.comma_list, action="extend", default=[], metavar="TASK", help="run this again first")
    add("--input", type=options.pair, action="append", metavar="NAME=JSON", help="an argument, given by hand")
    add("--xcoms", metavar="JSON", help="other tasks' XComs, by task id or as Airflow's API gives them; or a file")


def _shared(request: Request) -> dict[str, Any]:
    """Given no date and no conf, it goes on with those last worked on, as the commands that show results do."""
    from flownb.source import history

    args = request.args
    latest = None if args.date or args.conf is not None else history.latest(request.dag)
    if latest and latest.conf and request.command.name == "test":
        request.remark(f"For {_date_and_conf(request, latest)}. --conf '{{}}' leaves the conf out.")
    given = {"logical_date": args.date, "conf": (latest.conf or None) if latest else args.conf, "manual": args.manual}
    return {**given, "map_index": args.map_index, "dated": args.dated, "upstream": args.upstream, **options.how(args)}


def _date_and_conf(request: Request, run: RunRecord) -> str:
    from flownb.views.results.text import date_and_conf

    return date_and_conf(run, request.dag.timezone)


def _say_which(request: Request) -> None:
    """For a command that uses stored results and stores none."""
    from dataclasses import replace

    from flownb.model.records import PLAIN
    from flownb.source import history

    args, dag = request.args, request.dag
    found = history.latest(dag, args.date)
    if found:
        conf = found.conf if args.conf is None and not args.date else args.conf or {}
        request.remark(f"For {_date_and_conf(request, replace(found, conf=conf, setup=PLAIN))}.")
    elif args.date:
        request.remark(f"For {args.date}.")


def _with_the_fix_as_a_command(request: Request, method: Any, **more: Any) -> Any:
    from flownb.api.runs.single_task import UpstreamNeeded

    try:
        return method(request.args.task, **_shared(request), **more)
    except UpstreamNeeded as error:
        raise UpstreamNeeded(error.cause, "add --upstream.", error.hint) from None


def _test(request: Request) -> Any:
    args = request.args
    inputs = {name: options.json_or_text(value) for name, value in args.input or ()}
    return _with_the_fix_as_a_command(
        request, request.dag.test_task, refresh=args.refresh, inputs=inputs, xcoms=args.xcoms
    )


def _inputs(request: Request) -> Any:
    from flownb.secrets.masking import mask_value

    found = _with_the_fix_as_a_command(request, request.dag.task_inputs)
    _say_which(request)
    if not request.notebook:
        return mask_value(found)
    left = cast("Editable", request.notebook).leave(request.dag, request.args.task, found)
    return f"The inputs of {request.args.task} are in the notebook: {', '.join(left) or 'it has none'}."


def _stale_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--date", help="the logical date (default: that of the latest run or test)")
    parser.add_argument("--conf", type=options.json_object, metavar="JSON", help="the conf that the results were for")


def _stale(request: Request) -> Any:
    reasons = request.dag.stale_tasks(request.args.date, request.args.conf, missing=True)
    _say_which(request)
    if request.args.json:
        return reasons
    return "\n".join(f"{task_id} {reason}." for task_id, reason in reasons.items()) or "Every task is fresh."


def _debug(request: Request) -> None:
    from flownb.api.debugging import post_mortem
    from flownb.views.results.text import date_and_conf

    run, task = _failure(request)
    dag = request.dags.get(run.dag_id) or request.dag
    kind = "a test" if run.run_type == "test" else f"the run {run.run_id}"
    print(f"From {kind} for {date_and_conf(run, dag.timezone)}.")
    if task.exception is None:
        index = task.map_index if task.map_index >= 0 else None
        if run.setup.pulled_from:
            print(f"{task.task_id} failed on the server, so it runs again here.")
            again = dag.test_task(task.task_id, map_index=index)
        else:
            print(f"{task.task_id} failed in another process, so it runs again here.")
            by_hand = run.run_type not in ("scheduled", "backfill") and run.logical_date == run.run_after
            date = run.logical_date
            again = dag.test_task(task.task_id, date, run.conf, manual=by_hand, dated=bool(date), map_index=index)
        if not again.exception:
            raise FlownbError(f"This time {task.task_id} did not fail, so there is nothing to debug.")
        task = again.record
    post_mortem(task)


def _failure(request: Request) -> tuple[RunRecord, TaskRecord]:
    from flownb.api.debugging import Failures
    from flownb.api.latest import LatestResults, failure

    args = request.args
    seen = cast("Editable", request.notebook).failures if request.notebook and not args.file else Failures()
    dag = (request.dags.get(seen.run.dag_id) if seen.run and not (args.dag or args.task) else None) or request.dag
    if args.task:
        dag.get_task(args.task)
    results = LatestResults(dag, args.run, args.date)
    if found := failure(results, seen, args.task, args.map_index, is_any_date=not (args.run or args.date)):
        return found
    what = f"{args.task} did not fail" if args.task else "no task failed"
    raise FlownbError(f"There is nothing to debug: {what}. {results.source()} Choose another with --date.")


def _forget_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", help="a task or a group; without one, the DAG that is named")


def _forget(request: Request) -> str:
    name = request.args.task
    if not request.notebook or request.args.file:
        raise FlownbError("forget removes a task from a running notebook's DAG. For a file, edit the file.")
    if not (name or request.args.dag):
        raise FlownbError("Say what to forget: %flow forget TASK, or %flow forget DAG_ID.")
    dag = request.dag
    if name and name not in dag.task_group_dict:
        dag.get_task(name)
    cast("Editable", request.notebook).forget(dag, name)
    return f"Removed {name} from {dag.dag_id}." if name else f"Removed the DAG {dag.dag_id}."


COMMANDS = [
    Command("test", "Run one task on the stored outputs of those before it", _test_arguments, _test),
    Command("inputs", "Put a task's arguments in the notebook", _inputs_arguments, _inputs),
    Command("stale", "Say which tasks have no fresh result, and why", _stale_arguments, _stale),
    Command("debug", "Open the debugger where a task failed", partial(options.task_arguments, nargs="?"), _debug),
    Command("forget", "Remove a task whose cell is gone", _forget_arguments, _forget),
]
