"""`%dag`, `%%dag`, `%%task` and `%flow`."""

from __future__ import annotations

import ast
import inspect
from dataclasses import replace
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display
from traitlets import Bool

from flownb.api.debugging import own_frames
from flownb.commands import output, table
from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.tasks.links import Linkable
from flownb.notebook import errors, remarks
from flownb.notebook.cell import Cell
from flownb.notebook.command_context import CommandContext
from flownb.notebook.hooks import ShellHooks
from flownb.notebook.tracking import declarations, task_cells
from flownb.notebook.tracking.dag_state import DagState
from flownb.secrets.masking import mask, mask_displayed
from flownb.source import magic_lines as lines
from flownb.source.task_cells.cell import TaskCell, read_cell
from flownb.source.task_cells.compiling import SHOWN
from flownb.views import hints
from flownb.views.results import text as words


@magics_class
class Flow(Magics):
    """flownb's magics. `%config Flow.autorun = True` gives every `%%task` cell `--run`."""

    autorun = Bool(False, help="Test each %%task cell as soon as it is run, as --run does.").tag(config=True)
    shell: Any

    def __init__(self, shell: Any, hooks: ShellHooks) -> None:
        super().__init__(shell)
        self.hooks = hooks
        self.session = hooks.session
        self.context = CommandContext(hooks.session)

    @no_var_expand
    @line_cell_magic
    def dag(self, line: str, cell: str | None = None) -> Any:
        """Declare a DAG, and bind it to a variable of the same name. The tasks that the cell defines join it.

        Running the cell again replaces what it defined. A later `%%dag sales` with no options adds to the DAG, and
        `%dag sales` declares one with no tasks yet. In plain Python: `with DAG("sales", ...) as sales:`. ::

            %%dag sales --schedule @daily --start 2025-01-01
            from flownb import task

            @task
            def extract(ds):
                return [1, 2, 3]

            extract()
        """
        with errors.below_the_magic(self.shell):
            given = lines.parse_dag(line)
            if not self.context.is_free(given.variable):
                kind = type(self.session.namespace[given.variable]).__name__
                raise FlownbError(
                    f"The variable {given.variable} holds a {kind}, not a DAG. Choose another with --as NAME."
                )
            statements, last = self._compiled(line, cell or "")
            dag = declarations.declare(self.session, self.hooks.editing(), given)
            self.session.namespace[given.variable] = dag
            self.hooks.binds(given.variable)
            with dag:
                exec(statements, self.shell.user_global_ns, self.shell.user_ns)
                value = eval(last, self.shell.user_global_ns, self.shell.user_ns)
            if cell is not None:
                self.hooks.keep()
            display(dag)  # type: ignore[no-untyped-call]
            return None if _is_wiring(value) else value

    def _compiled(self, line: str, body: str) -> tuple[Any, Any]:
        """A `%%dag` cell's statements and its last expression, with the lines that they have in the cell."""
        blank = body[: len(body) - len(body.lstrip("\n"))]
        source = f"# %%dag {line}\n{blank}{self.shell.transform_cell(body)}"
        filename = self._remember(source)
        tree = self.shell.transform_ast(self.shell.compile.ast_parse(source, filename))
        shown = tree.body and isinstance(tree.body[-1], ast.Expr) and not body.rstrip().endswith(";")
        last = ast.Expression(tree.body.pop().value) if shown else ast.parse("None", mode="eval")
        return self.shell.compile(tree, filename, "exec"), self.shell.compile(last, filename, "eval")

    def _remember(self, source: str) -> str:
        """A file name under which tracebacks and debuggers find this source."""
        return str(self.shell.compile.cache(source, self.hooks.number, raw_code=source))

    @no_var_expand
    @cell_magic
    def task(self, line: str, cell: str) -> Any:
        """Make this cell a task. A variable that it assigns and a later task cell reads becomes an XCom and an edge.

        The cell is not run until its task is, or at once with `--run`. Context values such as `ds` and `params` are
        in reach, and so is whatever plain cells define. In plain Python: a `@task` function. ::

            %%task clean --dag sales --run
            tidy = raw.dropna()      # raw is assigned by an earlier task cell
            tidy.head()
        """
        with errors.below_the_magic(self.shell):
            given = lines.parse_task(line)
            parsed = read_cell(given, cell, self._remember(f"# %%task {line}\n{cell}"), first_line=2)
            if given.conn:
                parsed = replace(parsed, filename=self._remember(f"# %%task {line}\n{parsed.body}"))
            edit = self.hooks.editing()
            state, notes = self.session.define_task(declarations.dag_for(self.session, edit.cell, given), parsed)
            self.hooks.keep()
            self.session.notes += notes
            print(remarks.describe(state, given.task_id, self.session.namespace))
            is_tested = self.autorun if given.run is None else given.run
            if not is_tested and not edit.cell.place and (question := self.hooks.review.question(state)):
                self.session.notes.append(question)
            self.session.tell()
            with hints.read_in(hints.in_task_cell(given.task_id, state.dag.dag_id)):
                return self._try(state, edit.cell, parsed) if is_tested else None

    def _try(self, state: DagState, cell: Cell, task_cell: TaskCell) -> Any:
        """Test a task cell, and behave as if it had run as a plain one."""
        dag, task_id = state.dag, task_cell.task_id
        ti, variables = self.session.tests.run(state, task_cell)
        print(words.task_heading(dag, ti.run.record, [ti.record]))
        if ti.failed:
            if task_cell.line.append and not cell.id:  # It can't be edited, only entered again.
                del state.appended[cell]
                task_cells.rewire(state, self.session.plain)
            failure = _failure(ti)
            failure.traceback = ti.exception and errors.render(self.shell, ti.exception, ti.exception.__traceback__)
            raise failure
        shown = variables.pop(SHOWN, None)
        if returned := task_cell.returned:
            shown, variables = variables.get(returned), {returned: variables.get(returned)}
        assigned = state.wirings[task_id].cell.names.assigned
        data = {
            name: value for name, value in variables.items() if name not in dag.dialect.context_keys or name in assigned
        }
        self.context.leave(dag, task_id, data)
        return mask_displayed(shown)

    @no_var_expand
    @line_magic
    def flow(self, line: str) -> Any:
        """Run, test, inspect and export DAGs. `%flow help` lists the commands, and `%flow run --help` explains one. ::

        %flow run --date 2025-03-10
        %flow test total --upstream
        %flow debug
        """
        with errors.below_the_magic(self.shell):
            request = table.parse(lines.words(line), self.context)
            if request is None:
                return None
            if request.command.target and not request.args.file and request.command.name != "forget":
                self.session.advise()
                self.session.tell()
            result = request.execute()
            failed = output.has_failed(result)
            if request.args.json:
                print(output.as_json(result))
            elif isinstance(result, str):
                print(result.rstrip("\n"))
            elif not failed:
                return result
            else:
                display(result)  # type: ignore[no-untyped-call]
            if failed:
                with hints.read_in(request.place):
                    raise _failure(result, request.command.name)
            return None


def _is_wiring(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, Linkable | Graph) for item in items)


def _failure(result: Any, command: str = "") -> errors.RunFailed:
    tasks = result.get_task_instances("failed") if hasattr(result, "get_task_instances") else [result]
    if not (tasks and hasattr(tasks[0], "exception")):
        return errors.RunFailed(f"%flow {command} failed: see above.")
    first = tasks[0]
    has_frames = first.exception and own_frames(first.exception.__traceback__, libraries=False)
    hint = "Look inside it with %flow debug." if has_frames else ""
    return errors.RunFailed(mask(f"{first.task_id} failed: {hints.reworded_error(first.error or '')}"), hint)


for _magic, _parser in ((Flow.dag, lines.dag_parser()), (Flow.task, lines.task_parser())):
    _magic.__doc__ = f"{inspect.cleandoc(_magic.__doc__ or '')}\n\n{_parser.format_help()}"
