"""The library settings that a task cell makes. Each task has a process of its own, so later tasks repeat them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours
from flownb.source.scopes import analyse
from flownb.source.task_cells.cell import Definition, TaskCell, simple_statements
from flownb.source.task_cells.changes import Function
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.tracer import settings_made

#: Code that may draw a figure.
PLOTS = re.compile(r"plot|\bplt\b|\bsns\b|seaborn|pylab|\.hist\(|scatter_matrix")
_SEED = re.compile(r"(random|numpy\.random)\.(seed|set_?state)")
#: Without a `random_state`, these take their numbers from numpy's generator.
_USES_NUMPYS_GENERATOR = re.compile(
    r"\.sample|\.rvs|scipy\..*\.rvs|sklearn\.datasets\.make_\w+|sklearn\..*\.(train_test_split|shuffle|resample|TSNE"
    r"|\w*(Random(Forest|ized)|ExtraTree|DecisionTree|Bagging|Boost|Isolation|KMeans|Mixture|SGD|MLP|ShuffleSplit)\w*)"
)
#: The origin of a table, a view or a macro that DuckDB's own functions make. They keep it in this process's memory.
DUCKDB_TABLE = "duckdb.table"
_DUCKDB_SETTING = re.compile(r"(?is)\s*(set|reset|load|use)\s[^;]*;?\s*")
_DUCKDB_WRITE = re.compile(
    r"(?i)\b(?:create\s+(?:or\s+replace\s+)?(?:temp\w*\s+)?\w+\s+(?:if\s+not\s+exists\s+)?|insert\s+into\s+)\W?(\w+)"
)


class Setting(NamedTuple):
    """`statements` make it, and do nothing else if it `can_be_repeated`."""

    statements: tuple[ast.stmt, ...]
    origin: str
    key: str | None
    can_be_repeated: bool

    @property
    def library(self) -> str:
        return known.library_of(self.origin)

    @property
    def is_for_looks(self) -> bool:
        return self.library in known.PLOTTING or bool(re.search("display|print", f"{self.origin} {self.key}"))

    @property
    def only_adds(self) -> bool:
        """It adds a method, a format or a folder of modules, so code that ran without it is not affected."""
        return bool(re.search(r"register|^tqdm\.|^sys\.path|sitedir|^warnings\.|\.[A-Z]\w+$", self.origin))

    @property
    def generator(self) -> str | None:
        """The module whose random numbers it seeds."""
        return found[1] if (found := _SEED.fullmatch(self.origin)) else None


def import_paths(statements: Iterable[ast.stmt]) -> dict[str, str]:
    """The dotted path of each name that these statements import."""
    paths = {}
    for node in (each for statement in statements for each in simple_statements(statement)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                paths[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            paths |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return paths


def settings_of(
    cell: TaskCell, imports: Mapping[str, str], function_named: Callable[[str], Function | None]
) -> Iterator[Setting]:
    """Those that may change what a later task computes."""
    uses_library = cell.code or any(name in imports for name in cell.names.reads | cell.names.bound)
    if not (uses_library or any(map(function_named, cell.names.called))):
        return
    functions: dict[str, Function] = {}
    handles: dict[str, ast.stmt] = {}  # As in `context = decimal.getcontext()`.

    def may_set(helper: Function) -> bool:
        names = _names_of(helper)
        return any(name in imports or name in functions or name == "import" or function_named(name) for name in names)

    def made(statement: ast.stmt) -> list[tuple[str, str | None]]:
        names = cell.statement_names.get(statement) or analyse([statement])
        helpers = [helper for name in names.called if (helper := functions.get(name) or function_named(name))]
        before = [*filter(may_set, helpers), *(handles[name] for name in names.immediate & handles.keys())]
        if not (before or (not _only_computes(statement) and any(name in imports for name in names.immediate))):
            return []
        whole = ast.copy_location(ast.If(ast.Constant(True), [*before, statement], []), statement)
        return [(origin, key) for origin, key in settings_made(whole, imports) if _matters(origin, key)]

    def only_sets(statement: ast.stmt, depth: int = 0) -> bool:
        match statement:
            case ast.Expr(ast.Call(ast.Name(id=name))) if helper := functions.get(name) or function_named(name):
                return depth < 5 and all(only_sets(each, depth + 1) for each in helper.body)
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
                return True
        if isinstance(statement, Definition) or not hasattr(statement, "body"):
            return bool(made(statement)) and not _assigns_variable(statement)
        return all(only_sets(each, depth) for each in simple_statements(statement))

    for statement, names in cell.statement_names.items():
        if isinstance(statement, Function):
            functions[statement.name] = statement
        match statement:
            case ast.Assign([ast.Name(id=name)], ast.Call(called, [])) if known.LIBRARY_STATE.match(
                f"{dotted(called, imports)}()"
            ):
                handles[name] = statement
            case ast.Import() | ast.ImportFrom():
                for name, path in import_paths([statement]).items():
                    if known.EXTENSIONS.match(path) or _is_for_effect(cell, statement, name, path):
                        yield Setting((statement,), path, None, True)
            case _:
                used = [handles[name] for name in sorted(names.immediate & handles.keys())]
                for origin, key in made(statement):
                    yield Setting((*used, statement), origin, key, only_sets(statement))
                if any(imports.get(name, "").startswith("duckdb") for name in names.immediate):
                    yield from _made_in_duckdb(statement, imports)


def _made_in_duckdb(statement: ast.stmt, imports: Mapping[str, str]) -> Iterator[Setting]:
    for call in _calls_in_order(statement):
        if call.args and dotted(call.func, imports) in ("duckdb.sql", "duckdb.execute", "duckdb.query"):
            sql = " ".join(str(each.value) for each in syntax_tree.walk(call.args[0]) if isinstance(each, ast.Constant))
            if _DUCKDB_SETTING.fullmatch(sql):
                yield Setting((statement,), "duckdb", None, isinstance(statement, ast.Expr))
            yield from (Setting((statement,), DUCKDB_TABLE, name, False) for name in _DUCKDB_WRITE.findall(sql))


def _is_for_effect(cell: TaskCell, statement: ast.stmt, name: str, path: str) -> bool:
    """An import of a module that is not well known, and that the cell does not use."""
    library = known.library_of(path)
    is_known = known.is_standard(library) or library in known.IN_MEMORY | known.CLIENTS or is_ours(path)
    is_used = any(name in names.reads for names in cell.statement_names.values())
    return isinstance(statement, ast.Import) and not (is_known or is_used)


@lru_cache(maxsize=256)
def _names_of(helper: Function) -> set[str]:
    """Those through which it may make a setting: by a statement of its own, rather than to compute a value."""
    lines = (line for statement in helper.body for line in simple_statements(statement))
    acting = (line for line in lines if not isinstance(line, ast.Return) and not _assigns_variable(line))
    return analyse(acting).reads | ({"import"} if import_paths(helper.body) else set())


def _only_computes(statement: ast.stmt) -> bool:
    """An assignment, but not of what a setting returns, as in `before = np.seterr(all="raise")`."""
    called = getattr(getattr(statement, "value", None), "func", None)
    return _assigns_variable(statement) and not getattr(called, "attr", "").startswith("set")


def _assigns_variable(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets)


def plain_settings(statement: ast.stmt, imports: Mapping[str, str]) -> list[Setting]:
    """Those that a statement of a plain cell makes itself, `%env` among them."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="run_line_magic"), [ast.Constant("env"), ast.Constant(str(line))])):
            assigned = re.match(r"(\w+)[= ]", line)
            return [Setting((statement,), "os.environ", assigned[1], False)] if assigned else []
    made = settings_made(statement, imports) if imports and not _assigns_variable(statement) else ()
    return [Setting((statement,), origin, key, False) for origin, key in made if _matters(origin, key)]


def _matters(origin: str, key: str | None) -> bool:
    library = known.library_of(origin)
    if origin == "os.chdir":  # Every task starts in the same folder.
        return False
    if library == "warnings":  # A filter only hides warnings, unless it turns them into errors.
        return key in ("error", None)
    return library not in known.SHOWING and not is_ours(origin)


def dotted(node: ast.expr, imports: Mapping[str, str]) -> str:
    """The full path of something imported, such as `numpy.random.rand`, or else nothing."""
    if isinstance(node, ast.Attribute):
        return f"{owner}.{node.attr}" if (owner := dotted(node.value, imports)) else ""
    return imports.get(node.id, "") if isinstance(node, ast.Name) else ""


def random_calls(statements: Iterable[ast.stmt], imports: Mapping[str, str]) -> dict[str, list[bool]]:
    """For `random` and `numpy.random`, its calls in the order written: True for a seed, False for a draw."""
    calls = [node for statement in statements for node in _calls_in_order(statement)]
    found: dict[str, list[bool]] = {}
    for call in calls:
        path, name = dotted(call.func, imports), getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if (seed := _SEED.fullmatch(path)) or known.RANDOM.match(path):
            found.setdefault(path.rpartition(".")[0], []).append(bool(seed))
        elif _USES_NUMPYS_GENERATOR.fullmatch(path or f".{name}") and not any(map(_settles_chance, call.keywords)):
            found.setdefault("numpy.random", []).append(False)
    return found


def _settles_chance(argument: ast.keyword) -> bool:
    value = getattr(argument.value, "value", ...)
    return (
        value is False
        if argument.arg == "shuffle"
        else argument.arg in ("random_state", "seed", None) and value is not None
    )


def _calls_in_order(statement: ast.stmt) -> list[ast.Call]:
    calls = (node for node in syntax_tree.walk(statement) if isinstance(node, ast.Call))
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))
