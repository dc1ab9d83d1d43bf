"""Rewrites what tasks take from their context, in templates and in Python, when a DAG changes dialect."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from flownb import syntax_tree
from flownb.exporter.rewrite.base import Function, Problem, Rewrite
from flownb.exporter.rewrite.context_values import CannotCarry, lacking_attribute
from flownb.model.tasks.arguments import as_list
from flownb.model.tasks.given import callable_of, supplied_arguments
from flownb.source.edits import Located

_CONTEXT_NAMES = {"context", "ctx"}
_METHODS_GIVEN_CONTEXT = (
    "execute",
    "poke",
    "pre_execute",
    "post_execute",
    "execute_complete",
    "choose_branch",
    "notify",
)
_OWNERS = {
    "ti": re.compile(r"""\b(ti|task_instance)\b["']?[\])]?$"""),
    "dag": re.compile(r"""\bdag\b["']?[\])]?$"""),
    "dag_run": re.compile(r"""\bdag_run\b["']?[\])]?$"""),
}
_MAY_HAVE_CODE = re.compile(r"\{|AIRFLOW_CTX")
_IN_F_STRING = re.compile(r"\{\{\{\{|\{\{%|AIRFLOW_CTX")
NEIGHBOURS_NOTE = (
    "next_* and prev_* dates now follow the data interval. In a run triggered by hand, Airflow 2 gave the logical date "
    "for both."
)


def rewrite_context(rewrite: Rewrite) -> None:
    functions = _Functions(rewrite)
    for function in rewrite.functions:
        functions.replace_parameters(function)
    _lookups(rewrite, functions)
    if not rewrite.target.database_models:
        _attributes(rewrite, functions)
    _formatted_with_context(rewrite)
    _templates(rewrite)  # Last, since an f-string is replaced whole, with the edits inside it.
    if rewrite.values.neighbours_used:
        rewrite.notes.append(Problem(0, NEIGHBOURS_NOTE))


@contextmanager
def _reporting(rewrite: Rewrite, node: Located) -> Iterator[None]:
    try:
        yield
    except CannotCarry as error:
        rewrite.problem(node, str(error))


def _templates(rewrite: Rewrite) -> None:
    def failed(node: Located, lines_down: int, text: str) -> None:
        rewrite.problems.append(Problem(node.lineno + lines_down, text))

    formatted = rewrite.nodes(ast.JoinedStr)
    inner = {part for node in formatted for part in syntax_tree.walk(node) if part is not node}
    prose = {each.value for each in rewrite.nodes(ast.Expr)}
    prose |= {each.value for each in rewrite.nodes(ast.keyword) if (each.arg or "").startswith("doc")}
    strings = (each for each in rewrite.nodes(ast.Constant) if isinstance(each.value, str))
    for node in (*formatted, *(each for each in strings if _MAY_HAVE_CODE.search(str(each.value)))):
        if node in inner or node in prose or not _MAY_HAVE_CODE.search(source := rewrite.edits.source(node)):
            continue
        if isinstance(node, ast.JoinedStr):
            source = rewrite.edits.edited_source(node)
            # Two braces are one in the value, so Jinja's code opens with four. One opens an expression of Python's.
            pieces = re.split(r"((?<!\{)\{[^{}%][^{}]*\})", source) if _IN_F_STRING.search(source) else []
            masked = "\0".join(pieces[::2])
            texts = rewrite.values.template(masked, partial(failed, node)).split("\0")
            carried = "".join(map("".join, zip(texts, [*pieces[1::2], ""], strict=True))) if pieces else source
        else:
            carried = rewrite.values.template(source, partial(failed, node))
        if carried != source:
            rewrite.edits.replace(node, carried)


class _Functions:
    """What is known of how the text's functions are called."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite, self._lost = rewrite, rewrite.values.lost
        #: For each task's function, by name, the arguments that the DAG passes it.
        self._supplied: dict[str, set[str]] = {}
        self._callbacks: set[str] = set()
        self._new_parameters: dict[Function, set[str]] = {}
        for dag in rewrite.dags if rewrite.in_place else rewrite.converted:
            for owner in (dag, *dag.tasks):
                given = [
                    value for name, value in vars(owner).items() if name[:3] == "on_" and name.endswith("_callback")
                ]
                self._callbacks |= {getattr(each, "__name__", "") for value in given for each in as_list(value)}
            for task in dag.tasks:
                if function := callable_of(task):
                    name = getattr(getattr(function, "func", function), "__name__", "")
                    self._supplied.setdefault(name, set()).update(supplied_arguments(task), _bound(function))

    def _passed(self, function: Function) -> set[str]:
        """The keywords that the user's own code calls it with."""
        in_place = self._rewrite.in_place
        return set(in_place.keywords_passed(function.name) if in_place else ())

    def is_own_argument(self, function: Function, name: str) -> bool:
        """Whether `kwargs[name]` in a function is an argument of the user's, and not from the context."""
        if function.name in self._supplied:
            return name in self._supplied[function.name]
        return name == "conf" or name in self._passed(function)

    def has_parameter(self, function: Function, name: str) -> bool:
        named = (each.arg for each in (*function.args.args, *function.args.kwonlyargs))
        return name in self._new_parameters.get(function, named)

    def context_parameter(self, function: Function) -> str | None:
        """The name under which it is handed the whole context as one argument."""
        names = [each.arg for each in function.args.args if each.arg != "self"]
        is_given = function.name in self._callbacks or function.name in _METHODS_GIVEN_CONTEXT
        return names[0] if is_given and names else next((name for name in names if name in _CONTEXT_NAMES), None)

    def is_task(self, function: Function) -> bool:
        return function.name in self._supplied

    def replace_parameters(self, function: Function) -> None:
        """`def load(execution_date)` becomes `def load(logical_date)`."""
        rewrite, own = self._rewrite, self._supplied.get(function.name, set())
        lost = [each for each in (*function.args.args, *function.args.kwonlyargs) if each.arg in self._lost - own]
        passed = self._passed(function) if lost else set()
        dated = [each for each in lost if each.arg != "conf"]
        if lost and self.is_task(function):
            if clash := next((each for each in lost if each.arg in passed), None):
                text = f"{function.name} gets {clash.arg} from the context as a task, and from a call elsewhere"
                rewrite.problem(clash, f"{text}. Airflow 3 has none: pass it in op_kwargs, as a template.")
                return
            with _reporting(rewrite, lost[0]):
                self._new_parameters[function] = _replace_parameters(rewrite, function, lost)
        elif dated and dated[0].arg not in passed and ("**" in passed or self._may_be_task(function)):
            text = f"if {function.name} gets {dated[0].arg} from a task's context, Airflow 3 has none"
            rewrite.problem(dated[0], f"{text}. Take logical_date or the data interval, or rename the parameter.")

    def _may_be_task(self, function: Function) -> bool:
        """Whether it is handed to an operator or decorated as a task, though no loaded DAG shows that."""
        rewrite = self._rewrite
        given = (each.value for each in rewrite.nodes(ast.keyword) if each.arg == "python_callable")
        return any(getattr(each, "id", "") == function.name for each in given) or any(
            decorated is function and ".task" in path for path, _, decorated in rewrite.sites
        )


def _bound(function: object) -> list[str]:
    """The keywords that `functools.partial` has fixed."""
    return list(getattr(function, "keywords", None) or ())


def _replace_parameters(rewrite: Rewrite, function: Function, lost: list[ast.arg]) -> set[str]:
    """A value that the target lacks is worked out on the function's first line. Returns the new parameters."""
    edits, arguments = rewrite.edits, function.args
    names = [node for node in syntax_tree.walk(function) if isinstance(node, ast.Name)]
    taken = {each.arg for each in (*arguments.args, *arguments.kwonlyargs)}
    recipes = {each: rewrite.values.recipe(each.arg) for each in lost if any(node.id == each.arg for node in names)}
    others = {node.id for node in names} | {
        node.arg for node in syntax_tree.walk(function) if isinstance(node, ast.arg)
    }
    for parameter, (source, _) in recipes.items():
        if source in others - taken:
            raise CannotCarry(
                f"{parameter.arg} is {source} in Airflow 3, a name that {function.name} has for something else."
            )
    defaults: dict[ast.arg, ast.expr | None] = dict(zip(arguments.args[::-1], arguments.defaults[::-1], strict=False))
    defaults.update(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))
    lines = []
    for parameter in lost:
        source, steps = recipes.get(parameter, ("", ""))
        if not source or source in taken:
            edits.remove_argument(parameter, defaults.get(parameter))
        elif steps:
            edits.replace(parameter, source)  # Its annotation goes too.
        else:
            edits.rename(parameter, source)
        if source and (steps or source in taken or len(lost) > 1):
            lines.append(f"{parameter.arg} = {source}{steps}")
        else:
            for node in names:
                if node.id == parameter.arg:
                    edits.replace(node, source)
        taken.add(source)
    first = function.body[bool(ast.get_docstring(function)) and len(function.body) > 1]
    if edits.starts_line(first):
        edits.insert_before(first, "".join(f"{edits.indentation(first)}{line}\n" for line in lines))
    else:
        edits.wrap(first, "".join(f"{line}; " for line in lines))
    return taken - {each.arg for each in lost}


def _lookups(rewrite: Rewrite, functions: _Functions) -> None:
    """`context["next_ds"]` and `kwargs.get("next_ds")`."""
    holders = set(_CONTEXT_NAMES)
    for assignment in rewrite.nodes(ast.Assign):
        if _is_current_context(rewrite, assignment.value):
            holders |= {getattr(target, "id", "") for target in assignment.targets}
    for node, holder, key in _keyed(rewrite):
        if (name := str(key.value)) not in rewrite.values.lost:
            continue
        variable, around = getattr(holder, "id", ""), rewrite.functions_around(node)
        function = next((each for each in around if each.args.kwarg and each.args.kwarg.arg == variable), None)
        is_parameter = any(functions.context_parameter(each) == variable for each in around)
        if not (function or is_parameter or variable in holders or _is_current_context(rewrite, holder)):
            if _may_be_context(rewrite, variable, name, around):
                advice = "Take logical_date or the data interval from it. If it is not, give the key another name."
                rewrite.problem(node, f"if {variable} is a task's context, it has no {name} in Airflow 3. {advice}")
            continue
        if function and functions.is_own_argument(function, name):
            continue
        with _reporting(rewrite, node):
            source, steps = rewrite.values.recipe(name)
            if function and functions.has_parameter(function, source):  # Then it is not among the other keywords.
                rewrite.edits.replace(node, source)
            else:
                rewrite.edits.replace(key, rewrite.quoted(source, like=key))
            rewrite.edits.wrap(node, after=steps.replace("'", rewrite.edits.source(key)[-1]))


def _may_be_context(rewrite: Rewrite, variable: str, key: str, around: list[Function]) -> bool:
    """A parameter that is read by such a key. Rows and settings often have a `conf` or an `execution_date` too."""
    function = next((each for each in around if any(arg.arg == variable for arg in each.args.args)), None)
    if not function or key == "conf" or key in rewrite.target.context_keys:
        return False
    calls = (call for call in rewrite.nodes(ast.Call) if getattr(call.func, "id", "") == function.name)
    given = {variable, *(getattr(each, "id", "") for call in calls for each in call.args)}
    return key != "execution_date" or bool(given & {"kwargs", *_CONTEXT_NAMES})


def _formatted_with_context(rewrite: Rewrite) -> None:
    """`"{next_ds}".format(**context)`."""
    for call in rewrite.nodes(ast.Call):
        splats = {getattr(each.value, "id", "") for each in call.keywords if not each.arg}
        if isinstance(call.func, ast.Attribute) and call.func.attr == "format" and splats & {"kwargs", *_CONTEXT_NAMES}:
            text = str(getattr(rewrite.resolved(call.func.value), "value", ""))
            for name in sorted(rewrite.values.lost.intersection(re.findall(r"(?<!\{)\{(\w+)", text)) - {"conf"}):
                advice = "Format the text with logical_date or the data interval."
                rewrite.problem(call, f"Airflow {rewrite.target.version} has no {name} in its context. {advice}")


def _keyed(rewrite: Rewrite) -> Iterator[tuple[ast.expr, ast.expr, ast.Constant]]:
    for node in (*rewrite.nodes(ast.Subscript), *rewrite.nodes(ast.Call)):
        match node:
            case (
                ast.Subscript(value=holder, slice=ast.Constant() as key, ctx=ast.Load())
                | ast.Call(func=ast.Attribute(value=holder, attr="get"), args=[ast.Constant() as key, *_])
            ):
                yield node, holder, key


def _is_current_context(rewrite: Rewrite, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and rewrite.path(node.func).endswith(".get_current_context")


def _attributes(rewrite: Rewrite, functions: _Functions) -> None:
    """What `ti`, `dag_run` and `dag` have only as models of Airflow 2's database."""
    for node in rewrite.nodes(ast.Attribute):
        for owner, pattern in _OWNERS.items():
            if not (advice := lacking_attribute(owner, node.attr)) or not isinstance(node.ctx, ast.Load):
                continue
            if not any(
                pattern.search(rewrite.edits.source(each)) for each in (node.value, rewrite.resolved(node.value))
            ):
                continue
            if (owner, node.attr) == ("dag_run", "execution_date"):
                rewrite.edits.rename_attribute(node, "logical_date")
            elif node.attr.endswith("_date") and (date := _logical_date(rewrite, functions, node)):
                rewrite.edits.replace(node, date)
            else:
                rewrite.problem(node, advice)


def _logical_date(rewrite: Rewrite, functions: _Functions, node: ast.Attribute) -> str | None:
    """What serves for `ti.execution_date`, if `ti` is the running task's and its context is at hand."""
    if not (around := rewrite.functions_around(node)) or "logical_date" in rewrite.values.lost:
        return None
    function, variable = around[0], getattr(node.value, "id", None)
    loops = (each.target for each in syntax_tree.walk(function) if isinstance(each, ast.For | ast.comprehension))
    if any(getattr(each, "id", "") == variable for each in loops):
        return None
    if functions.is_task(function) and functions.has_parameter(function, "logical_date"):
        return "logical_date"
    keywords = function.args.kwarg.arg if function.args.kwarg and functions.is_task(function) else None
    if not (holder := functions.context_parameter(function) or keywords):
        return None
    string = next((each for each in rewrite.nodes(ast.JoinedStr) if node in syntax_tree.walk(each)), None)
    quote = "'" if string and rewrite.edits.source(string).endswith('"') else '"'
    return f"{holder}[{quote}logical_date{quote}]"
