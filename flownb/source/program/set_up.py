"""The statements that set up the process in a way that may change what a task computes."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours
from flownb.secrets.definition import may_name_secret
from flownb.source.ipython_syntax import MAGIC
from flownb.source.program.usage import Usage
from flownb.source.statements import Statement, executed_lines
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.known_names import knows_no_dags
from flownb.source.tracer.modules import modules_named
from flownb.source.tracer.values import Action, Does
from flownb.syntax_tree import imported_names

_ENVIRONMENT = ("os.environ", "os.putenv", "os.unsetenv")
_PATHS = re.compile(r"sys\.path\b|os\.chdir$|site\.addsitedir$|.*\.load_dotenv$")
_MACHINE_VARIABLE = re.compile(r"(\w*PATH|\w*HOME|USER|TMPDIR|\w+_PROXY|\w+_proxy|\w+_PROFILE|\w+_VISIBLE_DEVICES)$")
_ONLY_SHOWS = re.compile(r"sys\.(std|\w*hook|tracebacklimit)|.*(init_notebook|output_notebook|\.renderers)")
#: These make something new possible, and leave what worked before as it was.
_ONLY_ADDS = re.compile(r".*\.(register\w*|pandas)(\(\))?$")


@dataclass
class SetUp:
    """`statements` are all those of the notebook, and `usage` is what its DAGs use."""

    statements: Sequence[Statement]
    usage: Usage

    def of_libraries(self) -> list[Statement]:
        """Those that change a library or a module which the DAGs use, and imports that are made for their effect."""
        return list(filter(self._sets_up_library, self.statements))

    def of_process(self) -> list[Statement]:
        """Those that set the environment or the import path, which tasks may rely on without naming it."""
        return [
            each
            for each in self.statements
            if any(_sets_process(action) and not action.on_import for action in each.effects.actions)
            and not each.effects.runs
            and not any(call.origin.endswith((".getpass", "builtins.input")) for call in each.effects.calls)
            and not any(name.startswith("FLOWNB_") for name in variables_set_by(each))
        ]

    def suits_airflow(self, statement: Statement) -> bool:
        """Whether one of `of_process` is right for Airflow's machines too, and holds no secret."""
        names = variables_set_by(statement)
        if any(name.startswith("AIRFLOW") or may_name_secret(name) for name in names):
            return False
        return any(not _MACHINE_VARIABLE.match(name) or self.usage.mentions(name) for name in names)

    def is_library_setting(self, action: Action) -> bool:
        origin, library = action.origin, known.library_of(action.origin)
        if _sets_process(action):
            return action.on_import  # The import is all that the file can repeat.
        if action.does is not Does.SETS_UP or _ONLY_SHOWS.match(_setting(action)):
            return False
        if library in known.SHOWING or is_ours(origin):
            return False
        if library == "warnings":
            return self._raises_warnings
        return known.is_standard(library) or self.usage.may_use(_library_affected(action))

    def _sets_up_library(self, statement: Statement) -> bool:
        effects = statement.effects
        if effects.touches or (effects.runs and MAGIC not in statement.text):
            return False
        if any(key.endswith("#state") for key in effects.changes) and not effects.settings:
            return self.usage.draws_random_numbers  # It uses up some of the numbers that a seed gives.
        if any(map(self.is_library_setting, effects.actions)):
            return True
        return "import" in statement.text and any(map(self._imports_for_effect, executed_lines(statement.node)))

    def _imports_for_effect(self, node: ast.stmt) -> bool:
        if not isinstance(node, ast.Import | ast.ImportFrom) or is_ours(module := list(modules_named(node))[-1]):
            return False
        library, *inner = module.split(".")
        if known.EXTENSIONS.match(module):
            return self.usage.may_use("pandas")
        is_used = library in self.usage.libraries
        # `import xml.dom` makes `xml.dom` work wherever `xml` is imported.
        submodules = inner if isinstance(node, ast.Import) or len(inner) == 1 else inner[:-1]
        if is_used and submodules and re.search(rf"\w\.{re.escape(submodules[-1])}\.\w", self.usage.text):
            return ".".join([library, *submodules]) not in self.usage.modules
        if knows_no_dags(library) or self.usage.tracer.is_own_module(library):
            return False
        # If no code uses the name, it can only be there for what importing it does.
        is_unread = not any(name in self._names_read or name == "*" for name, _ in imported_names(node))
        if isinstance(node, ast.ImportFrom):
            return is_used and is_unread and module.islower()
        return bool(inner) if is_used else is_unread and find_spec(library) is not None

    @cached_property
    def _raises_warnings(self) -> bool:
        """Filters only hide warnings, unless one turns them into errors."""
        actions = (action for each in self.statements for action in each.effects.actions)
        return any(each.origin.startswith("warnings.") and each.texts in (("error",), (None,)) for each in actions)

    @cached_property
    def _names_read(self) -> set[str]:
        return {
            node.id for each in self.statements for node in syntax_tree.walk(each.node) if isinstance(node, ast.Name)
        }


def changes_result(action: Action, usage: Usage) -> bool:
    """Whether code that has worked without a setting may give another result with it."""
    if action.does is not Does.SETS_UP or action.on_import or _ONLY_ADDS.match(action.origin):
        return False
    if _sets_process(action):
        return action.origin in _ENVIRONMENT and usage.mentions(action.texts[0] or "")
    if known.RANDOM.match(action.origin):
        return usage.draws_random_numbers
    if re.search(r"display|printoptions|set_tbl|set_fmt", _setting(action)) and not usage.formats_values:
        return False
    return usage.may_use(_library_affected(action))


def variables_set_by(statement: Statement) -> list[str]:
    keys = [key for origin, key in statement.effects.settings if origin in _ENVIRONMENT]
    if any(key is None or "{}" in key for key in keys):
        return re.findall(r"""["'(, ]([A-Z][A-Z0-9_]+)["']?\s*[:=]""", statement.text)
    return [key for key in keys if key]


def _sets_process(action: Action) -> bool:
    return action.does is Does.SETS_UP and bool(action.origin.startswith(_ENVIRONMENT) or _PATHS.match(action.origin))


def _setting(action: Action) -> str:
    """Such as `pandas.set_option.display.width`."""
    return f"{action.origin}.{action.texts[0]}"


def _library_affected(action: Action) -> str:
    return "matplotlib" if "plotting" in _setting(action) else known.library_of(action.origin)
