"""Importing real Airflow as a library, and routing its connections, Variables, logs and errors through flownb."""

import functools
import importlib
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from itertools import islice
from types import SimpleNamespace
from typing import Any

from flownb import project
from flownb.model import errors, runtime
from flownb.model.releases import release_of
from flownb.providers import packages
from flownb.secrets import masking
from flownb.secrets.connection_uri import FIELDS

#: Airflow's exceptions become subclasses of ours, so that the engine and users' `except` clauses know them.
_ADOPTED = (
    "AirflowException",
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "TaskDeferralError",
    "TaskDeferralTimeout",
)
_FALLING_BACK = {"airflow.providers.amazon.aws.hooks.": "aws", "airflow.providers.cncf.kubernetes.hooks.": "kubernetes"}
_linking = threading.RLock()


def link(look_up: Callable[[str], Any]) -> None:
    """Import Airflow, once. It gets no database, and neither reads nor writes the user's Airflow home."""
    with _linking:
        _link(look_up)


def import_for_a_library(execute_airflow: Callable[[], None]) -> None:
    """A library is importing Airflow. Have that done as `link` would do it."""
    with _linking, _as_library():
        execute_airflow()
    vars(sys.modules["airflow"])["_imported_by_flownb"] = True


def exceptions() -> Any:
    """The module of Airflow's own exceptions."""
    return sys.modules.get("airflow.sdk.exceptions" if _sdk_raises() else "airflow.exceptions")


def is_airflow_3() -> bool:
    return not sys.modules["airflow"].__version__.startswith("2.")


def real_connection(fields: Mapping[str, Any]) -> Any:
    """Airflow's `Connection` with these fields."""
    return _models().Connection(conn_id=fields["conn_id"], **{name: fields[name] for name in FIELDS})


def current_context(context: Any) -> AbstractContextManager[Any]:
    """Make `context` the one that Airflow's own `get_current_context` returns, in every thread."""
    module = _module("airflow.sdk.execution_time.context", "airflow.models.taskinstance")
    manager: AbstractContextManager[Any] = module.set_current_context(context)
    return manager


def poke_result(is_done: bool, xcom_value: Any) -> Any:
    """Airflow's `PokeReturnValue`."""
    return _module("airflow.sdk", "airflow.sensors.base").PokeReturnValue(is_done, xcom_value)


def _release() -> str:
    return release_of(sys.modules["airflow"].__version__)


def _models() -> Any:
    return _module("airflow.sdk", "airflow.models")


def _module(in_3: str, in_2: str) -> Any:
    return importlib.import_module(in_3 if is_airflow_3() else in_2)


def _sdk_raises() -> bool:
    return hasattr(sys.modules.get("airflow.sdk.exceptions"), "AirflowSkipException")


@functools.cache
def _link(look_up: Callable[[str], Any]) -> None:
    users_own = "airflow" in sys.modules and not vars(sys.modules["airflow"]).get("_imported_by_flownb")
    with _as_library():
        importlib.import_module("airflow.exceptions")
        if not users_own:
            _start_up()
        for conf in _configurations():
            conf.get("core", "dags_folder")  # It reads the environment on first use.
        models = _models()
        _route_connections(models.Connection, look_up, users_own)
        _explain_unknown_types(models.Connection)
        _route_variables(models.Variable, users_own)
        if _release() == "3.0":  # Its hooks and providers still ask the database's models.
            database = importlib.import_module("airflow.models")
            database.import_all_models()
            _route_connections(database.Connection, look_up, users_own)
            _route_variables(database.Variable, users_own)
        _route_secrets()
        safeguard = _module("airflow.sdk.bases.operator", "airflow.models.baseoperator").ExecutorSafeguard
    safeguard.test_mode = True  # Else it warns that `execute` is called outside Airflow's own runner.
    _adopt_exceptions()
    if is_airflow_3():
        _route_logs()
    else:
        safeguard._sentinel = SimpleNamespace(callers={})  # Airflow 2 sets this up for the importing thread only.


def _start_up() -> None:
    """The parts of Airflow's start-up that providers rely on."""
    settings: Any = importlib.import_module("airflow.settings")
    settings.configure_vars()
    settings.configure_adapters()
    for conf in _configurations():
        conf.read_dict({"cosmos": {"enable_cache": "False", "enable_telemetry": "False"}})  # Its cache is a database's.
        conf.read_dict({"core": {"load_examples": "False"}})  # Or a hook's first call imports the example plugins.
    if not is_airflow_3():
        _models().import_all_models()  # Its `Connection` is a database model, tied to all the others.
        logging.getLogger("airflow.task").addFilter(_masker()())


def _configurations() -> list[Any]:
    """Newer releases of Airflow 3 have a second `conf`, in the SDK."""
    has_two = is_airflow_3() and find_spec("airflow.sdk.configuration")
    modules = ["airflow.configuration", *(["airflow.sdk.configuration"] if has_two else [])]
    return [importlib.import_module(module).conf for module in modules]


def _masker() -> Any:
    return _module("airflow.sdk.execution_time.secrets_masker", "airflow.utils.log.secrets_masker").SecretsMasker


def _route_secrets() -> None:
    """Hooks tell Airflow of the tokens that they are handed while they run."""
    masker = _masker()
    original = masker.add_mask

    def add_mask(self: Any, secret: Any, name: str | None = None) -> None:
        masking.mask_secret(secret, name)
        original(self, secret, name)

    masker.add_mask = add_mask


@contextmanager
def _as_library() -> Iterator[None]:
    """Without this, importing Airflow replaces the root log handlers and creates folders in its home."""
    home = project.make_home() / "airflow"
    wanted = {"_AIRFLOW__AS_LIBRARY": "1", "AIRFLOW_HOME": str(home), "AIRFLOW_CONFIG": str(home / "airflow.cfg")}
    before = {name: os.environ.get(name) for name in wanted}
    os.environ.update(wanted)
    chatter, level = logging.getLogger("airflow"), logging.getLogger("airflow").level
    chatter.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        chatter.setLevel(level)
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _adopt_exceptions() -> None:
    for name in _ADOPTED:
        theirs, ours = getattr(exceptions(), name, None), getattr(errors, name)
        if theirs is None:
            continue
        # Python changes a class's bases only if the first keeps its memory layout, which a slotless subclass does.
        bases = (type(b.__name__, (b,), {"__slots__": ()}) if issubclass(ours, b) else b for b in theirs.__bases__)
        theirs.__bases__ = (*bases, ours)


def _route_connections(connection: Any, look_up: Callable[[str], Any], users_own: bool) -> None:
    """Every hook gets its connection from one class method. Airflow that the user imported keeps its own."""
    method = "get" if connection.__module__.startswith("airflow.sdk") else "get_connection_from_secrets"
    original = getattr(connection, method)

    def get(conn_id: str, **_: Any) -> Any:
        try:
            found = look_up(conn_id)
        except errors.AirflowNotFoundException as error:
            if users_own and runtime.current_host() is None:
                return original(conn_id)
            if kind := _would_use_own_credentials():
                raise errors.FlownbError(
                    f"{error} Airflow would go on with this machine's own credentials; "
                    f"to do that here: flownb connections add {conn_id} --type {kind}"
                ) from None
            raise exceptions().AirflowNotFoundException(str(error)) from None
        return real_connection({**found, "conn_id": conn_id}) if type(found) is dict else found

    async def async_get(conn_id: str, **_: Any) -> Any:
        return get(conn_id)

    setattr(connection, method, staticmethod(get))
    connection.async_get = staticmethod(async_get)


def _explain_unknown_types(connection: Any) -> None:
    original = connection.get_hook

    def get_hook(self: Any, **options: Any) -> Any:
        try:
            return original(self, **options)
        except errors.AirflowException as error:
            if str(error).startswith("Unknown hook type"):
                error.args = (f"{error}. Is its provider missing? pip install {packages.package_for(self.conn_type)}",)
            raise

    connection.get_hook = get_hook


def _would_use_own_credentials() -> str | None:
    """The type of connection, if the hook that asks would answer a missing one with the machine's credentials."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in islice(traceback.walk_stack(sys._getframe()), 6))
    return next((kind for name in callers for start, kind in _FALLING_BACK.items() if name.startswith(start)), None)


def _route_variables(variable: Any, users_own: bool) -> None:
    from flownb.operators.variable import Variable

    def routed(original: Any, name: str) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            ours = getattr(Variable, name)  # A test may have patched it.
            return (original if users_own and runtime.current_host() is None else ours)(*args, **kwargs)

        return staticmethod(call)

    for name in ("get", "set", "delete"):
        setattr(variable, name, routed(getattr(variable, name), name))


def _route_logs() -> None:
    """Airflow 3 logs through structlog, which prints even debugging lines unless it is configured."""
    import structlog

    def as_text(logger: Any, method: str, entry: dict[str, Any]) -> Any:
        text, error = str(entry.pop("event", "")), entry.pop("exc_info", None)
        return (" ".join([text, *(f"{name}={value!r}" for name, value in entry.items())]),), {"exc_info": error}

    if not structlog.is_configured():
        structlog.configure(
            processors=[structlog.stdlib.filter_by_level, structlog.stdlib.PositionalArgumentsFormatter(), as_text],
            wrapper_class=structlog.stdlib.BoundLogger,
            logger_factory=structlog.stdlib.LoggerFactory(),
        )
