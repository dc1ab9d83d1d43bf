"""`flownb.split`, as a list of steps."""

from __future__ import annotations

import builtins
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from flownb.exporter import files
from flownb.model.errors import FlownbError
from flownb.source.cells import is_notebook, read_cells
from flownb.source.magic_lines import identifier
from flownb.splitter import observe, placement, star_imports, storable, tasks, writing
from flownb.splitter.report import Split, SplitTask
from flownb.splitter.sections import Section, name_for, read_sections


def split(
    notebook: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    dag: str | None = None,
    run: bool = False,
    force: bool = False,
) -> Split:
    """Write a copy of an analysis notebook in which each heading is a task. No code runs unless `run`.

    Sections that must share a process, as for a fitted model, become one task, and the result says why.

    dag: the DAG's id. By default, the notebook's name.
    run: run the notebook once, with all that it does, to see which values can be stored. This may give more tasks.
    force: overwrite `out` if it exists. The original is never written to.

    >>> flownb.split("analysis.ipynb", "pipeline.ipynb")
    """
    source, target = Path(notebook).expanduser(), Path(out).expanduser()
    cells = read_cells(source)
    _check_paths(source, target, force)
    sections = read_sections(cells)
    star_imports.spell_out(sections)
    placement.refuse_hidden_names(sections)
    variables = storable.infer(sections)
    placement.place(sections, variables[-1])
    if not any(section.task_blocks for section in sections):
        raise FlownbError(f"{source} has no code to make a task of.")
    taken = set().union(*(block.names.bound | block.names.reads for section in sections for block in section.blocks))
    dag_id = dag if dag is not None else name_for(source.stem) or "analysis"
    dag_line = _dag_line(dag_id, taken)
    obstacle = storable.from_code(variables)
    planned = tasks.plan(sections, obstacle, taken)
    if run:  # Only now, so that nothing is run for a notebook that is refused.
        obstacle = storable.from_run(observe.unstorable_types(sections, source.parent), obstacle)
        planned = tasks.plan(sections, obstacle, taken)
    text = writing.notebook_text(source, cells, sections, planned, dag_line)
    files.write(target, text.encode(errors="backslashreplace"))  # Which is JSON's escape for half a character.
    made = [SplitTask(task.task_id, [section.heading for section in task.sections], task.reasons) for task in planned]
    return Split(target, dag_id, made, list(_notes(source, target, sections)))


def _check_paths(source: Path, target: Path, force: bool) -> None:
    if not is_notebook(source):
        raise FlownbError(f"{source} is a Python file, with no markdown cells. Split takes a notebook with headings.")
    if target.is_dir() or target.suffix.lower() != ".ipynb":
        raise FlownbError(f"Split writes an .ipynb file, such as pipeline.ipynb, not {target}.")
    if target.exists() and target.samefile(source):
        raise FlownbError(f"{target} is the notebook itself, which split leaves alone. Choose another path.")
    if target.exists() and not force:
        raise FlownbError(
            f"{target} exists, and would be lost. Choose another path, or overwrite it with --force (force=True)."
        )


def _dag_line(dag_id: str, taken: Collection[str]) -> str:
    if not re.fullmatch(r"\w[\w.-]*", dag_id):
        raise FlownbError(f"{dag_id!r} can't be a DAG's id. Use letters, digits, underscores, dashes and dots.")
    variable = identifier(dag_id)
    if variable in taken or hasattr(builtins, variable):
        return f"%dag {dag_id} --as {tasks.unused_name(f'{variable}_dag', taken)}"
    return f"%dag {dag_id}"


def _notes(source: Path, target: Path, sections: Sequence[Section]) -> Iterator[str]:
    blocks = [block for section in sections for block in section.task_blocks]
    if not any(section.heading for section in sections):
        yield "The notebook has no headings. Add one above each step, and split it again."
    if rewritten := [block.where for block in blocks if block.python.strip() != block.written.strip()]:
        yield f"Magics and shell lines became Python in {'; '.join(rewritten)}."
    if source.resolve().parent != target.resolve().parent and any(block.facts.files for block in blocks):
        yield f"The notebook uses files, and a relative path now starts from {target.parent}."
