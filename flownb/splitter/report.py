"""What a split made, and why some sections share a task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


class SplitTask(NamedTuple):
    """`reasons` say why it has more than one heading."""

    task_id: str
    headings: list[str]
    reasons: list[str]


@dataclass(repr=False)
class Split:
    """The notebook that `flownb.split` wrote."""

    path: Path
    dag_id: str
    tasks: list[SplitTask]
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))

    def __repr__(self) -> str:
        count = len(self.tasks)
        lines = [f"Wrote {self.path}: the DAG {self.dag_id}, with {count} task{'s' * (count > 1)}."]
        for task in self.tasks:
            headings = ", ".join(
                f'"{heading}"' if heading else "the code above the first heading" for heading in task.headings
            )
            lines.append(f"{task.task_id}: {'joined ' * bool(task.reasons)}{headings}")
            lines += [f"  because {reason}." for reason in task.reasons]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
