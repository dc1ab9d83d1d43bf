"""A DAG's shape as plain data."""

from typing import Literal

from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow
from flownb.views.graph.scene import Item, Outline


def outline_of(dag: Workflow) -> Outline:
    groups = {
        key: Item(
            key,
            "group",
            group.label,
            parent=(group.parent_group and group.parent_group.group_id) or None,
            mapped=group.mapped_group is group,
        )
        for key, group in dag.task_group_dict.items()
    }
    tasks = {task.task_id: _item_of(task) for task in dag.topological_sort()}
    place = {task_id: index for index, task_id in enumerate(dag.task_dict)}
    edges = {
        (source, target): str(dag.get_edge_info(source, target).get("label") or "")
        for source in tasks
        for target in sorted(dag.downstream[source], key=place.__getitem__)
    }
    return Outline(tasks, edges, groups)


def still_holds(outline: Outline, dag: Workflow, revision: int) -> bool:
    """A quick check of the outline of an earlier revision. False may also mean that only `outline_of` can tell."""
    replaced = dag.replaced_since(revision)
    return replaced is not None and all(_item_of(dag.task_dict[each]) == outline.tasks[each] for each in replaced)


def _item_of(task: BaseOperator) -> Item:
    group = task.task_group
    role: Literal["setup", "teardown", ""] = "setup" if task.is_setup else "teardown" if task.is_teardown else ""
    detail = f"{task.operator_name} · {role}" if role else task.operator_name
    mapped = task.is_mapped or bool(group and group.mapped_group)
    return Item(task.task_id, "task", task.label, detail, (group and group.group_id) or None, mapped, role)
