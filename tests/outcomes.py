"""Small tasks and short views of a run, for the engine's and the operators' tests."""

from flownb import AirflowSkipException, task


@task
def echo(value=None):
    return value


@task
def fail():
    raise ValueError("on purpose")


@task
def skip():
    raise AirflowSkipException("on purpose")


def named(function, task_id, **settings):
    return function.override(task_id=task_id, **settings)


def states(run):
    """States by task id, with `[index]` after a mapped instance's."""
    return {
        ti.task_id + (f"[{ti.map_index}]" if ti.map_index >= 0 else ""): ti.state for ti in run.get_task_instances()
    }


def edges(dag):
    return {f"{task.task_id}>{after}" for task in dag.tasks for after in task.downstream_task_ids}
