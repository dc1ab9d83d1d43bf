"""Importing Airflow and the providers that a notebook names while the user types, so that no task waits for it."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from importlib import import_module

#: Four fifths of the time goes to these. Unlike Airflow itself, they can be imported while a cell runs.
_DEPENDENCIES = (
    *("jsonschema", "sqlalchemy.orm", "sqlalchemy.dialects.postgresql", "libcst", "rich.console", "pydantic.main"),
    *("pendulum", "structlog", "fsspec", "opentelemetry.sdk.trace", "flownb.engine.templating.jinja"),
)
#: The base classes of the stand-ins for operators and for hooks, by module.
_STAND_INS = {
    "flownb.providers.proxies.operator": "ProviderOperator",
    "flownb.providers.proxies.objects": "ProviderObject",
}


class Preloader:
    """The shell calls `before_code` and `after_code` around whatever it runs."""

    def __init__(self) -> None:
        self._seen: set[type] = set()
        self._running = 0
        self._idle = threading.Condition()
        self._one_at_a_time = threading.Lock()

    def before_code(self) -> None:
        """Waits if Airflow is being imported just now, since that changes the environment for half a second."""
        with self._idle:
            self._running += 1

    def after_code(self) -> None:
        with self._idle:
            self._running = max(0, self._running - 1)
            self._idle.notify_all()
        bases = (getattr(sys.modules.get(module), name, None) for module, name in _STAND_INS.items())
        new = [cls for base in bases if base for cls in base.__subclasses__() if cls not in self._seen]
        if new:
            from flownb.providers.packages import can_import

            self._seen.update(new)
            named = [vars(cls)["provider"] for cls in new if "provider" in vars(cls)]
            if installed := [provider for provider in named if can_import(*provider)]:
                threading.Thread(target=self._import, args=[installed], name="flownb preload", daemon=True).start()

    def _import(self, providers: list[tuple[str, str]]) -> None:
        """What fails here is left for the task that needs it to report."""
        from flownb.providers.connection import link_airflow
        from flownb.providers.runtime.importing import import_real

        with self._one_at_a_time, suppress(Exception):
            for name in _DEPENDENCIES:
                if "airflow" not in sys.modules:
                    with suppress(Exception):
                        import_module(name)
            with self._idle:
                self._wait_until_idle()
                link_airflow()
            for provider in providers:
                self._wait_until_idle()
                with suppress(Exception):
                    import_real(*provider)
            self._wait_until_idle()
            # A hook's first call would make this, which imports a module of every installed provider.
            import_module("airflow.providers.common.compat.lineage.hook").get_hook_lineage_collector()

    def _wait_until_idle(self) -> None:
        """A cell may be importing the same package from another end."""
        with self._idle:
            self._idle.wait_for(lambda: not self._running)
