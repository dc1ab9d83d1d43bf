"""What Airflow's names and Python's own do, so that the code that defines DAGs can be found without running it."""

import re

from flownb.airflow_names.authoring import NOT_DECORATORS, TASK_DECORATORS
from flownb.airflow_names.authoring import OPERATOR as OPERATOR
from flownb.airflow_names.import_paths import is_ours
from flownb.source.tracer.known_calls import CLIENTS, IN_MEMORY, LIBRARY_STATE, is_in_memory, is_standard
from flownb.source.tracer.values import Kind, Value


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OWN_COMMANDS = _words("load export mark split sync upgrade dashboard dependencies start_scheduler")

# Functions of other libraries.
CHANGING_FIRST_ARGUMENT = re.compile(
    r"builtins\.(setattr|delattr|next)$|random\.shuffle$|heapq\.heap|bisect\.insort|^operator\.(set|del)item$"
    r"|^numpy\.(copyto|put\w*|place|fill_diagonal|\w+\.at)$|^networkx\.(set|add)_\w+$"
    r"|^builtins\.(dict|list|set)\.(update|setdefault|append|extend|insert|add|pop|remove|clear|sort)$"
)
#: These call the function that they are given at once.
CALLING_BACK = re.compile(
    r"\.(\w*map\w*|filter|sorted|sort|min|max|reduce|\w*apply\w*|pipe|assign|transform|agg|submit|run|\w*call|timeit)$"
)
#: These return what they are given, or something that behaves as it does.
PASSING_ON = re.compile(r"functools\.partial$|builtins\.vars$|contextlib\.(closing|nullcontext)$|tqdm\.[\w.]*tqdm\w*$")
#: Their result starts as the text that they are given.
KEEPS_TEXT = ("format", "strip", "lstrip", "dedent")
IMPORTING = ("importlib.import_module", "builtins.__import__")
#: A function with such a name may add tasks to the DAG whose block it is called in.
BUILDS_TASKS = re.compile(r"(?i)task|dag|group|operator|sensor|pipeline")
PATH_MAKER = re.compile(r"(pathlib\.Path|os\.path\.join|builtins\.str)$")
COLLECTING = frozenset(
    f"builtins.{name}" for name in _words("list tuple set dict sorted reversed zip enumerate iter filter next min max")
)
PICKING = ("builtins.next", "builtins.min", "builtins.max")
UNDERLYING = ("function", "__wrapped__")


def knows_no_dags(origin: str) -> bool:
    """Whether a dotted name is from a library that never adds to a DAG."""
    package = origin.partition(".")[0]
    return package in IN_MEMORY or package in CLIENTS or is_standard(package)


def recognised(value: Value) -> Value:
    """An imported name, with the kind that its path gives it."""
    path, name = value.origin, value.origin.rpartition(".")[2]
    if value.kind is Kind.TASK_DECORATOR or "()" in path:
        return value
    if is_ours(path):
        if name == "DAG":
            return value._replace(kind=Kind.DAG_FACTORY)
        if name in TASK_DECORATORS and ".utils." not in path and path != "airflow.task":
            return value._replace(kind=Kind.TASK_DECORATOR)
        if (name in ("dag", "asset") and not path.endswith(NOT_DECORATORS)) or path.endswith("asset.multi"):
            return value._replace(kind=Kind.DAG_DECORATOR)
    if OPERATOR.search(path) and not knows_no_dags(path):
        return Value(Kind.TASK_FACTORY)
    return value._replace(kind=Kind.IMPORTED, is_client=not is_in_memory(path))


def is_shared_state(value: Value) -> bool:
    """Whether changing it changes a library or a module, for all code in the process."""
    if value.boxed or value.kind not in (Kind.IMPORTED, Kind.MODULE):
        return False
    return "()" not in value.origin or LIBRARY_STATE.match(value.origin) is not None


def is_library(value: Value) -> bool:
    """Whether it is a module or a class, whose "methods" are plain functions, rather than an object."""
    is_container = value.boxed or value.origin in ("os.environ", "sys.path")
    return value.kind is Kind.IMPORTED and "()" not in value.origin and not is_container
