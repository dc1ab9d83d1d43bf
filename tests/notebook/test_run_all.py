"""After any edits, reruns and deletions, the DAG is that of Restart and Run All, or flownb names a cell to rerun."""

import random
import re

import pytest

SEEDS = range(20)
DESCRIBE = """[
    (t.task_id, t.task_type, t.retries, t.task_group.group_id, sorted(t.upstream_task_ids),
     str(vars(t).get("op_kwargs")), sorted(t.handover.outputs) if hasattr(t, "handover") else None)
    for t in dag.tasks
], list(dag.task_group_dict), {a: labels for a, labels in dag.edge_info.items() if labels}"""


def declaration(pick):
    retries = pick([0, 0, 1])
    return pick([f"%dag d --as dag --retries {retries}", f"dag = DAG('d', default_args={{'retries': {retries}}})"])


def any_cell(pick):
    one, other, name = pick("abc"), pick("abc"), pick("pqrstuvw")
    variable, source = pick("xy"), pick(["x", "y", "1"])
    return pick(
        [
            f"N = {pick([1, 2])}",
            f"{one} = EmptyOperator(task_id='{name}', dag=dag)",
            f"{one} = EmptyOperator(task_id='{name}', dag=dag, retries=N)",
            f"with dag:\n    {one} = {other} >> EmptyOperator(task_id='{name}')",
            f"with dag:\n    {one} = f(k={other})",
            f"with dag:\n    {one} = [f() for _ in range(N)][-1]",
            f"with dag, TaskGroup('{pick('gh')}') as group:\n    {one} = EmptyOperator(task_id='{name}')",
            f"{one} >> {other}",
            f"{one} >> Label('{name}') >> {other}",
            f"%%dag d --as dag\n{one} = EmptyOperator(task_id='{name}')",
            f"%%task {name}\n{variable} = {source}",
            f"%%task {name}\n{variable} = {source}",
            f"%%task {name} --after {pick('AB')}\n{variable} = {source}",
        ]
    )


class Notebook:
    """Cells in order, as a user would have them. An edit that fails is taken back."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.cells, self.numbers, self.deleted, self.steps = {}, {}, [], []

    def run(self, cell, source):
        reply = self.kernel.attempt(source, cell=cell, deleted=self.deleted)
        self.steps.append((cell, source, self.deleted, reply.error[-80:]))
        self.deleted = []
        if not reply.error:
            self.cells[cell], self.numbers[reply.number] = source, cell
        return not reply.error

    def advice(self):
        """The cells that flownb says to rerun."""
        reply = self.kernel.run("dag;", cell="look", deleted=self.deleted)
        self.steps.append(("look", self.deleted, reply.text))
        self.deleted = []
        return [self.numbers[int(number)] for number in re.findall(r"Rerun cell \[(\d+)\]", reply.text)]


def edited_at_random(kernel, seed):
    pick = random.Random(seed).choice
    notebook = Notebook(kernel)
    notebook.run("start", "N = 1\nf = task(lambda k=None: k, task_id='f')")
    notebook.run("dag", declaration(pick))
    notebook.run("first", "a, b, c = (EmptyOperator(task_id=name, dag=dag) for name in 'ABC')")
    for step in range(pick(range(4, 16))):
        own = [cell for cell in notebook.cells if cell not in ("start", "dag", "first")]
        action = pick(["add", "add", "add", "edit", "edit", "rerun", "delete", "declare"]) if own else "add"
        if action == "add":
            notebook.run(f"cell {step}", any_cell(pick))
        elif action == "edit":
            notebook.run(pick(own), any_cell(pick))
        elif action == "rerun":
            notebook.run(cell := pick(list(notebook.cells)), notebook.cells[cell])
        elif action == "declare":
            notebook.run("dag", declaration(pick))
        else:
            notebook.deleted.append(cell := pick(own))
            del notebook.cells[cell]
    return notebook


def settle(notebook):
    """Do as flownb says. False if that fails, as it must when a cell refers to something that is gone."""
    for _ in range(20):
        if not (cells := notebook.advice()):
            return True
        if not notebook.run(cells[0], notebook.cells[cells[0]]):
            return False
    pytest.fail(f"The advice never ends: {notebook.steps}")


def test_the_dag_is_that_of_run_all_once_flownb_names_no_cell(kernel, restart):
    compared = 0
    for seed in SEEDS:
        restart()
        notebook = edited_at_random(kernel, seed)
        if settle(notebook):
            live = kernel.value(DESCRIBE)
            story = "\n".join(map(str, [f"seed {seed}", *notebook.steps]))
            restart()
            for cell, source in notebook.cells.items():
                assert not kernel.attempt(source, cell=cell).error, f"{cell} fails in Run All\n{story}"
            assert live == kernel.value(DESCRIBE), story
            compared += 1
    assert compared > len(SEEDS) * 2 / 3
