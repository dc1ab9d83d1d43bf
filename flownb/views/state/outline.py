"""A DAG's shape as plain data."""

from typing import Literal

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
    tasks = {}
    for task in dag.topological_sort():
        group = task.task_group
        role: Literal["setup", "teardown", ""] = "setup" if task.is_setup else "teardown" if task.is_teardown else ""
        detail = f"{task.operator_name} · {role}" if role else task.operator_name
        mapped = task.is_mapped or bool(group and group.mapped_group)
        parent = (group and group.group_id) or None
        tasks[task.task_id] = Item(task.task_id, "task", task.label, detail, parent, mapped, role)
    place = {task_id: index for index, task_id in enumerate(dag.task_dict)}
    edges = {
        (source, target): str(dag.get_edge_info(source, target).get("label") or "")
        for source in tasks
        for target in sorted(dag.downstream[source], key=place.__getitem__)
    }
    return Outline(tasks, edges, groups)
