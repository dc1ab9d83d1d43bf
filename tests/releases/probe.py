"""Runs in one release's environment, and says which names it has: `python probe.py REQUEST ANSWER`.

The request has the names to try, by module. The answer has those that the release has, by owner.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import sys
import warnings
from collections import defaultdict
from datetime import datetime
from importlib import metadata
from pathlib import Path

#: Every module in these is probed, and not only those that were asked for.
PACKAGES = ("airflow.operators", "airflow.sensors", "airflow.timetables", "airflow.providers.standard")
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
FAILED = object()


def imported(module, name):
    scope = {}
    try:
        exec(f"from {module} import {name} as found", scope)
    except Exception:
        return FAILED
    return scope["found"]


def own_names(module):
    """What a module defines or exports."""
    try:
        found = importlib.import_module(module)
    except Exception:
        return []
    defined = [name for name, value in vars(found).items() if inspect.isclass(value) and value.__module__ == module]
    return [name for name in (*defined, *vars(found).get("__all__", ())) if not name.startswith("_")]


def modules_in(package):
    with contextlib.suppress(ImportError):
        for each in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
            if not each.name.rpartition(".")[2].startswith(("_", "example")):
                yield from modules_in(each.name) if each.ispkg else [each.name]


def arguments(kind, base_operator):
    """Those that a class and its bases name, with "*" if it takes any. An operator's leave out BaseOperator's."""
    names = set()
    for init in (vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)):
        # In 2.9 an operator without an `__init__` gets a wrapped copy of its base's.
        is_base = inspect.unwrap(init) is inspect.unwrap(base_operator.__init__)
        if is_base and kind is not base_operator:
            return names
        parameters = list(inspect.signature(init).parameters.values())[1:]
        names |= {each.name for each in parameters if each.kind in NAMED and not each.name.startswith("_")}
        if is_base or not any(each.kind is each.VAR_KEYWORD for each in parameters):
            return names
    return names | {"*"}


def context_keys():
    known = imported("airflow.sdk.definitions.context", "Context")
    return set(
        known.__annotations__ if known is not FAILED else imported("airflow.utils.context", "KNOWN_CONTEXT_KEYS")
    )


def takes_text_dates(base_operator):
    """In `default_args`, beside the DAG's own start date."""
    defaults = {"start_date": "2025-01-02", "end_date": "2025-01-03"}
    try:
        dag = imported("airflow", "DAG")("d", schedule=None, start_date=datetime(2025, 1, 1), default_args=defaults)
        base_operator(task_id="t", dag=dag)
    except AttributeError:
        return False
    return True


def features(base_operator):
    """What no name shows."""
    homes = ("airflow.sdk.serde.serializers.pandas", "airflow.serialization.serializers.pandas")
    frames = next(found for home in homes if (found := imported(home, "serializers")) is not FAILED)
    backoff = inspect.signature(base_operator.__init__).parameters["retry_exponential_backoff"]
    has = {
        "async_tasks": imported("airflow.sdk", "BaseAsyncOperator") is not FAILED,
        "backoff_factor": "float" in str(backoff.annotation),
        "text_dates": takes_text_dates(base_operator),
        "pandas_3": "pandas.DataFrame" in frames,
    }
    return {name for name in has if has[name]}


def requirements():
    """The distributions that Airflow itself needs, directly or not."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    found = [("apache-airflow", "")]
    for name, extra in found:
        for each in map(Requirement, metadata.requires(name) or ()):
            if not each.marker or each.marker.evaluate({"extra": extra}):
                found += {(canonicalize_name(each.name), part) for part in ("", *each.extras)}.difference(found)
    return {name for name, _ in found if not name.startswith("apache-airflow")}


def probe(request):
    wanted = {module: [] for package in PACKAGES for module in modules_in(package)} | request["imports"]
    found, things = defaultdict(set), defaultdict(list)
    for module, names in wanted.items():
        for name in {*names, *own_names(module)}:
            if (thing := imported(module, name)) is not FAILED:
                found[module].add(name)
                things[name].append(thing)
    base_operator = imported("airflow.sdk" if found["airflow.sdk"] else "airflow.models", "BaseOperator")
    for name in things.keys() & request["classes"]:
        kinds = [base_operator] if name == "BaseOperator" else filter(inspect.isclass, things[name])
        found[f"{name}()"] = {"self", *(each for kind in kinds for each in arguments(kind, base_operator))}
    for name in things.keys() & request["owners"]:
        found[name] = {each for thing in things[name] for each in dir(thing) if not each.startswith("_")}
    found["task"] = {name for name in request["decorators"] if any(hasattr(each, name) for each in things["task"])}
    found |= {"context": context_keys(), "feature": features(base_operator), "package": requirements()}
    return {owner: sorted(names) for owner, names in found.items() if names}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[2]).write_text(json.dumps(probe(json.loads(Path(sys.argv[1]).read_text()))))
