"""Edits a notebook at random, in any front end, and checks the DAG against that of Restart and Run All."""

import random
import re
from itertools import count

#: The first cells are left alone, and so is the last.
FIRST = "%load_ext flownb\nfrom flownb import task\nN = 1\nf = task(lambda k: k * N, task_id='f')", "%dag d"
START = "%%task start\nx = 1\ny = 2", "%%task end --out r\nr = [x, y, N]"
LAST = """\
run = d.run()
print("RESULT", run.state, [(t.task_id, sorted(t.upstream_task_ids), run.output(t.task_id)) for t in d.tasks])"""
CELLS = (*FIRST, *START, LAST)
ACTIONS = ("insert", "move", "move", "copy", "split", "merge", "delete", "undo", "reload", "edit")
NAMED = re.compile(r"Rerun cell \[(\d+)\]|(?:Run|Rerun) cell (\d+)")


class RandomUser:
    def __init__(self, editor, seed):
        self.editor, self._random, self._names = editor, random.Random(seed), count()
        self.story = [f"seed {seed}"]

    def _any_cell(self):
        pick, k = self._random.choice, self._random.randrange(2, 10)
        one, other = pick("xy"), pick("xy")
        task = f"%%task t{next(self._names)}\n{one} = {other} * {k} + N\n{other} = {one} + {other}"
        return pick([task, task, task, f"N = {k}\nM = N", f"N = N + {k}", f"%%dag d\nf({k})\nf(N)"])

    def _heading(self, source):
        return f"%%task t{next(self._names)}" if source.startswith("%%task") else source.partition("\n")[0]

    def actions(self):
        """Every kind of change, in a random order, once there are a few cells to change."""
        return ["insert"] * 3 + self._random.sample(ACTIONS, len(ACTIONS))

    def _fit_for(self, action):
        """The cells that can be changed in this way. The first task, which all others need, stays where it is."""
        sources = [cell.source for cell in self.editor.cells[:-1]]
        own = range(len(FIRST) + (action in ("move", "delete")), len(sources))
        if action == "split":
            return [index for index in own if sources[index].count("\n") > sources[index].startswith("%%")]
        if action == "merge":
            return [index for index in own[:-1] if _kind(sources[index]) == _kind(sources[index + 1])]
        return own

    def act(self, action):
        """One change, as a user would finish it. Its cells may or may not be run."""
        editor, pick = self.editor, self._random.choice
        if not (fit := self._fit_for(action)):
            return
        index = pick(fit)
        source, to = editor.cells[index].source, pick(range(len(FIRST) + 1, len(editor.cells)))
        lines, touched = source.split("\n"), []
        self.story.append(f"{action} {index} {to}")
        if action == "insert":
            editor.insert(to, self._any_cell())
            touched = [to]
        elif action == "edit":
            editor.edit(index, re.sub(r"\b\d\b", str(pick(range(2, 10))), source, count=1))
            touched = [index]
        elif action == "move":
            editor.move(index, min(to, fit[-1]))
        elif action == "copy":
            editor.copy(index, to)
            editor.edit(to, "\n".join([self._heading(source), *lines[1:]]))
            touched = [to]
        elif action == "split":
            editor.split(index, len(lines) - 1)
            editor.edit(index + 1, f"{self._heading(source)}\n{lines[-1]}" if source.startswith("%%") else lines[-1])
            touched = [index, index + 1]
        elif action == "merge":
            below = editor.cells[index + 1].source
            editor.merge(index)
            editor.edit(index, "\n".join([*lines, *below.split("\n")[source.startswith("%%") :]]))
            touched = [index]
        elif action == "delete":
            editor.delete(index)
        else:
            getattr(editor, action)()
        self._random.shuffle(touched)
        for index in touched:
            if self._random.random() < 0.7:
                self._run(index)

    def _run(self, index):
        reply = self.editor.attempt(index)
        self.story.append(f"ran {index} as [{reply.number}] {self.editor.cells[index].source!r}: {_said(reply)!r}")
        return reply

    def result(self):
        """What the DAG gives once flownb names no cell. None if it or a cell that it names fails, or it objects."""
        for _ in range(30):
            said = _said(self._run(len(self.editor.cells) - 1))
            if not (named := NAMED.search(said)):
                return None if re.search("which no cell defines|Move it", said) else _result(said)
            numbers = [cell.number for cell in self.editor.cells]
            assert not named[1] or int(named[1]) in numbers, "\n".join(["No cell shows that count.", *self.story])
            if self._run(numbers.index(int(named[1])) if named[1] else int(named[2]) - 1).error:
                return None
        raise AssertionError("\n".join(["The advice never ends.", *self.story[:-50]]))


def run_all(kernel, sources):
    """What these cells give in a kernel that has run nothing else. None if any fails."""
    for number, source in enumerate(sources):
        reply = kernel.attempt(source, cell=f"run all {number}")
        if reply.error:
            return None
    return _result(reply.text)


def _result(said):
    found = re.search("RESULT success .*", said)
    return found and found[0]


def _said(reply):
    return reply.text + reply.error


def _kind(source):
    return source[:5] if source.startswith("%%") else ""
