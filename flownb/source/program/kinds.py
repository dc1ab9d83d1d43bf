"""Sorts the statements outside any task into three kinds.

- Needed: what the DAGs reach by name, what sets up a library that they use, and what is marked `keep`.
- Unknown: a line that may act on the world or change what a task does, and has no mark. The user must decide.
- Exploration: the rest, which can't change a task's result.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec

from flownb.model.errors import FlownbError
from flownb.secrets.definition import may_name_secret
from flownb.source.edits import first_line
from flownb.source.ipython_syntax import MAGIC, magic_of
from flownb.source.program.desugar import imported_names
from flownb.source.program.slicing import Slice, Slicer
from flownb.source.program.unknown import UnknownLine, action_text
from flownb.source.statements import Statement
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.known_names import is_ours, knows_no_dags
from flownb.source.tracer.modules import modules_named
from flownb.source.tracer.tracer import Tracer
from flownb.source.tracer.values import Action, Does

_ENVIRONMENT = ("os.environ", "os.putenv", "os.unsetenv")
_PATHS = re.compile(r"sys\.path\b|os\.chdir$|site\.addsitedir$|.*\.load_dotenv$")
_MACHINE_VARIABLE = re.compile(r"(?i)(\w*PATH|\w*HOME|USER|TMPDIR|\w+_PROXY|\w+_PROFILE|\w+_VISIBLE_DEVICES)$")
_ONLY_SHOWS = re.compile(r"sys\.(std|\w*hook|tracebacklimit)|.*(init_notebook|output_notebook|\.renderers)")
_PLOTS = re.compile(r"\.(plot|hist|boxplot)\b")
_DRAWS = re.compile(r"random|sample|shuffle|train_test_split")


@dataclass
class Kinds:
    """`roots` are the statements that define the DAGs, and `kept` has each one that is marked `keep`, at any depth."""

    statements: Sequence[Statement]
    roots: Sequence[Statement]
    kept: Collection[ast.stmt]
    slicer: Slicer
    tracer: Tracer
    #: The set-up that can't be repeated, since it depends on a magic, a run or a name that no cell defines.
    _unrepeatable: set[Statement] = field(default_factory=set)

    def needed(self, portable: bool) -> Slice:
        """`portable` leaves out what only suits this machine: its paths, and secrets in the environment."""
        extra = [*self.set_up, *(each for each in self._process_settings if not portable or self._travels(each))]
        return self.slicer.needed([*self.roots, *self.kept_statements, *extra]) if extra else self._reached

    @cached_property
    def kept_statements(self) -> list[Statement]:
        """The top-level statements that are marked `keep`, or run a line that is."""
        if not self.kept:
            return []
        return [
            each
            for each in self.statements
            if not each.effects.touches
            and not isinstance(each.node, ast.Pass)
            and (
                any(node in self.kept for node in _lines_of(each.node)) or any(map(self._is_kept, each.effects.actions))
            )
        ]

    @cached_property
    def set_up(self) -> list[Statement]:
        """Those that change a library or a module which the DAGs use, and imports that are made for their effect."""
        found = []
        for statement in filter(self._sets_up, self.statements):
            try:
                self.slicer.needed([statement])
                found.append(statement)
            except FlownbError:
                self._unrepeatable.add(statement)
        return found

    @cached_property
    def unknown(self) -> list[UnknownLine]:
        needed = self.needed(portable=False)
        chosen = set(needed.statements)
        holders = {
            node: each
            for each in self.statements
            if each.effects.makes or each.effects.actions or "@" in each.text
            for node in _all_lines(each.node)
        }
        found: dict[ast.stmt, UnknownLine] = {}
        for statement in self.statements:
            for action in self._unknown_actions(statement, statement in chosen):
                if not any(node in found for node in action.path):
                    is_needed = statement in chosen and _gives_needed_value(statement, action.line, needed)
                    cell = holders.get(action.line, statement).cell
                    found[action.line] = UnknownLine(
                        cell, action.line, action_text(action), statement, action, is_needed
                    )
        return list(found.values())

    def local_environment(self) -> set[str]:
        """The environment variables that the notebook sets and a portable program doesn't."""
        return {name for each in self._process_settings if not self._travels(each) for name in _variables(each)}

    def is_library_setting(self, action: Action) -> bool:
        """Whether it sets up a library or a module in a way that may change what a task computes."""
        origin, library = action.origin, known.library_of(action.origin)
        setting = f"{origin}.{action.texts[0] if action.texts else ''}"
        if action.does is not Does.SETS_UP or _is_process_setting(origin) or _ONLY_SHOWS.match(setting):
            return False
        if library in known.SHOWING or is_ours(origin):
            return False
        if library == "warnings":
            return self._raises_warnings
        if library in ("matplotlib", "seaborn", "pylab") or "plotting" in setting:
            return bool(self._libraries & known.PLOTTING or _PLOTS.search(self._text))
        if library in known.UNDERNEATH:
            return any(not known.is_standard(each) and each not in _AIRFLOWS_OWN for each in self._libraries)
        return known.is_standard(library) or library in self._libraries

    # What the DAGs use

    @cached_property
    def _reached(self) -> Slice:
        return self.slicer.needed([*self.roots, *self.kept_statements])

    @cached_property
    def _text(self) -> str:
        return "\n".join(each.text for each in self._reached.statements)

    @cached_property
    def _modules(self) -> set[str]:
        """All that the DAGs' code imports, in tasks and in the project's modules too."""
        importing = (each.node for each in self._reached.statements if "import" in each.text)
        named = (name for node in importing for inner in ast.walk(node) for name in modules_named(inner))
        return self.tracer.with_their_imports(named)

    @cached_property
    def _libraries(self) -> set[str]:
        return set(map(known.library_of, self._modules))

    @cached_property
    def _words_in_texts(self) -> set[str]:
        """What the DAGs' string literals hold, cut at slashes and spaces."""
        nodes = (node for each in self._reached.statements for node in ast.walk(each.node))
        texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        return {word for text in texts for word in _path_parts(text)}

    @cached_property
    def _raises_warnings(self) -> bool:
        """Filters only hide warnings, unless one turns them into errors."""
        actions = (action for each in self.statements for action in each.effects.actions)
        return any(
            action.origin.startswith("warnings.") and action.texts[:1] in (("error",), (None,)) for action in actions
        )

    @cached_property
    def _names_read(self) -> set[str]:
        """By any cell."""
        return {node.id for each in self.statements for node in ast.walk(each.node) if isinstance(node, ast.Name)}

    # Set-up

    def _sets_up(self, statement: Statement) -> bool:
        effects = statement.effects
        if effects.touches or (effects.runs and MAGIC not in statement.text):
            return False
        if any(key.endswith("#state") for key in effects.changes) and not effects.settings:
            return _DRAWS.search(self._text) is not None  # It uses up some of the numbers that a seed gives.
        if any(map(self.is_library_setting, effects.actions)):
            return True
        return "import" in statement.text and any(map(self._imports_for_effect, _lines_of(statement.node)))

    def _imports_for_effect(self, node: ast.stmt) -> bool:
        if not isinstance(node, ast.Import | ast.ImportFrom) or is_ours(module := list(modules_named(node))[-1]):
            return False
        library, *inner = module.split(".")
        if known.EXTENSIONS.match(module):
            return any(each in known.IN_MEMORY and not known.is_standard(each) for each in self._libraries)
        is_used = library in self._libraries
        # `import xml.dom` makes `xml.dom` work wherever `xml` is imported.
        submodules = inner if isinstance(node, ast.Import) or len(inner) == 1 else inner[:-1]
        if is_used and submodules and re.search(rf"\w\.{re.escape(submodules[-1])}\.\w", self._text):
            return ".".join([library, *submodules]) not in self._modules
        if knows_no_dags(library) or self.tracer.is_own_module(library):
            return False
        # If no code uses the name, it can only be there for what importing it does.
        is_unread = not any(name in self._names_read or name == "*" for name, _ in imported_names(node))
        if isinstance(node, ast.ImportFrom):
            return is_used and is_unread and module.islower()
        return bool(inner) if is_used else is_unread and find_spec(library) is not None

    @cached_property
    def _process_settings(self) -> list[Statement]:
        """Those that set the environment or the import path, which tasks may rely on without naming it."""
        return [
            each
            for each in self.statements
            if any(
                action.does is Does.SETS_UP and _is_process_setting(action.origin) for action in each.effects.actions
            )
            and not each.effects.runs
            and not any(call.origin.endswith((".getpass", "builtins.input")) for call in each.effects.calls)
            and not any(name.startswith("FLOWNB_") for name in _variables(each))
            and not all(action.on_import for action in each.effects.actions)
        ]

    def _travels(self, statement: Statement) -> bool:
        """Whether a setting of the process is right for Airflow's machines too."""
        if statement in self.kept_statements:
            return True
        names = _variables(statement)
        if not names or any(name.startswith("AIRFLOW") or may_name_secret(name) for name in names):
            return False
        return any(name in self._words_in_texts or not _MACHINE_VARIABLE.match(name) for name in names)

    # Unknown lines

    def _is_kept(self, action: Action) -> bool:
        return any(node in self.kept for node in action.path[action.path.index(action.line) :])

    def _unknown_actions(self, statement: Statement, is_needed: bool) -> Iterator[Action]:
        actions = [action for action in statement.effects.actions if not self._is_kept(action)]
        if statement in self._unrepeatable:
            yield from filter(self.is_library_setting, actions)
        if (magic := magic_of(statement.node) or "").startswith(("%run ", "%cd ")) and statement.node not in self.kept:
            yield Action(Does.UNCLEAR, magic.split()[0], statement.node, (statement.node,), statement.node)
        is_reached = any(name in self._reached.keys for name in statement.effects.binds)
        for action in actions:
            if action.does <= Does.SETS_UP or (action.on_import and (is_reached or not is_needed)):
                continue
            if is_needed:  # Executing the statement would do it.
                if not (action.gives_value and action.does is Does.UNCLEAR) or action.origin in known.RUNS_TEXT:
                    yield action
            elif not statement.effects.runs and self._concerns_tasks(action):
                yield action

    def _concerns_tasks(self, action: Action) -> bool:
        """Whether leaving it out may change what a task finds."""
        if action.does is Does.MAKES_FOLDER or (is_ours(action.origin) and known.is_in_memory(action.origin)):
            return False  # The checks and the export's report say what Airflow lacks without these.
        library = known.library_of(action.origin)
        if library not in known.PLOTTING and not action.through.isdisjoint(self._reached.keys | self._modules):
            return True
        names_same_file = any(word in self._words_in_texts for text in action.texts for word in _path_parts(text or ""))
        uses_same_object = not action.objects.isdisjoint(self._reached.keys)
        if action.does is Does.WRITES_FILE:
            return names_same_file or (uses_same_object and action.origin.startswith(("pathlib.", "builtins.open")))
        return (
            uses_same_object
            or library in (*self._libraries, "", "builtins")
            or (action.does is Does.ACTS and names_same_file)
            or known.PATCHES.search(action.origin) is not None
            or (action.in_dag and not knows_no_dags(action.origin))
        )


_AIRFLOWS_OWN = ("airflow", "airflow.providers.standard", "flownb", "pendulum")


def _is_process_setting(origin: str) -> bool:
    return origin.startswith(_ENVIRONMENT) or _PATHS.match(origin) is not None


def _variables(statement: Statement) -> list[str]:
    """The environment variables that it sets."""
    keys = [key for origin, key in statement.effects.settings if origin in _ENVIRONMENT]
    if any(key is None or "{}" in key for key in keys):
        return re.findall(r"""["'(, ]([A-Z][A-Z0-9_]+)["']?\s*[:=]""", statement.text)
    return [key for key in keys if key]


def _path_parts(text: str) -> list[str]:
    return [
        word for word in re.findall(r"[\w.-]+", text[:2000]) if len(word.strip(".")) > 1 and word not in ("tmp", "wb")
    ]


def _all_lines(node: ast.stmt) -> Iterator[ast.stmt]:
    return (each for each in ast.walk(node) if isinstance(each, ast.stmt))


def _lines_of(node: ast.AST) -> Iterator[ast.stmt]:
    """A statement and those inside it, but for the bodies of functions."""
    if isinstance(node, ast.stmt):
        yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _lines_of(child)


def _gives_needed_value(statement: Statement, line: ast.stmt, needed: Slice) -> bool:
    """Whether the DAGs would lack a task or a value without this line of a needed statement."""
    results = statement.effects.results.get(line, set())
    read_nearby = {
        node.id
        for node in ast.walk(statement.node)
        if isinstance(node, ast.Name)
        and isinstance(node.ctx, ast.Load)
        and not first_line(line) <= node.lineno <= (line.end_lineno or 0)
    }
    is_local = line not in _all_lines(statement.node) and not isinstance(line, ast.Expr)
    return is_local or not results.isdisjoint(needed.keys | statement.effects.touches | read_nearby)
