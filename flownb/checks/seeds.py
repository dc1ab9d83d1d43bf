"""Tasks that share the random numbers of one seed, which on Airflow each of them starts anew."""

from collections.abc import Iterator

from flownb.checks.findings import Finding
from flownb.checks.tasks import Work
from flownb.source.program.program import Source
from flownb.source.tracer.values import name_of


def shared_seeds(works: list[Work], source: Source) -> Iterator[Finding]:
    """Task cells are left to their own wiring, which refuses the same."""
    cells = {task_id for tasks in source.task_inputs.values() for task_id in tasks}
    seeded = {key: each for each in source.statements for key in each.effects.changes if each.effects.settings}
    for key in sorted(key for key in seeded if key.endswith("#state")):
        generator = name_of(key)
        drawing = [
            work.task.task_id
            for work in works
            if key in work.effects.changes
            and not any(origin.startswith(f"{generator}.") for origin, _ in work.effects.settings)
        ]
        if len(drawing) > 1 and not cells.issuperset(drawing):
            yield Finding(
                "shared-global",
                seeded[key].where,
                f"the tasks {drawing[0]} and {drawing[1]} both draw from this seed. On Airflow each has a process of "
                "its own, so they would get the same numbers, and not those that they get here.",
                f"Call {generator}.seed in each task.",
                blocks=not source.is_dag_file,
            )
