"""An interrupt as the user sees it: one line, with the way to go on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flownb.engine.runner import Runner
from flownb.model.states import DagRunType


@contextmanager
def explained(line: Callable[[], str]) -> Iterator[None]:
    """IPython shows the line in place of a traceback. It stays a KeyboardInterrupt, which ends a cell or a script."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        shown = interrupt
        shown.args = (line(),)
        vars(shown)["_render_traceback_"] = lambda: [str(shown)]
        raise


def of_run(runner: Runner) -> str:
    from flownb.model.errors import listed
    from flownb.views.format import task_state
    from flownb.views.hints import variable_of

    run = runner.run
    stopped = dict.fromkeys(record.task_id for record in runner.plan.records() if task_state(record) == "stopped")
    line = f"Interrupted {run.dag_id}{f' in {listed(stopped, 3)}' if stopped else ''}."
    if run.run_type is DagRunType.TEST:
        return f"{line} What had ended is kept: test it again to go on."
    return f'{line} To resume: {variable_of(runner.dag)}.get_run("{run.run_id}").resume()'
