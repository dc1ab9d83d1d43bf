"""`@asset`: a function that is at once an asset, the task that updates it, and that task's DAG."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

from flownb.api.dag import DAG
from flownb.model.assets import Asset, AssetAll, BaseAsset
from flownb.operators.python import PythonOperator
from flownb.operators.taskflow import TaskFunction

_GIVEN = ("self", "context", "outlet_events")


class AssetOperator(PythonOperator):
    """Passes the function the asset as `self`, the `context`, and for any other name the asset of that name."""

    custom_operator_name = "@asset"

    def determine_kwargs(self, context: Any) -> dict[str, Any]:
        from flownb.engine.task.asset_events import resolved

        given = {"self": self.outlets[0], "context": context, "outlet_events": context["outlet_events"]}
        given |= {inlet.name: resolved(context["ti"], inlet) for inlet in self.inlets}
        return {name: given[name] for name in inspect.signature(self.python_callable).parameters if name in given}


class AssetDefinition(Asset):
    """What `@asset` gives. `dag` is its DAG: `orders.dag.run()`."""

    dag: DAG

    def __reduce__(self) -> tuple[Any, ...]:
        """Elsewhere it is the plain asset: a task that refers to it has no use for its DAG."""
        return Asset, (self.name, self.uri), {"group": self.group, "extra": self.extra}


class MultiAssetDefinition(AssetAll):
    """What `@asset.multi` gives."""

    dag: DAG


class asset:
    """Declare an asset by the function that makes it. Other arguments are those of its `DAG`.

    >>> @asset(schedule="@daily", uri="file:///data/orders.csv")
    ... def orders(self):
    ...     download(self.uri)
    >>> @asset(schedule=orders)
    ... def report(orders):
    ...     summarise(orders.uri)
    """

    def __init__(
        self,
        *,
        schedule: Any,
        name: str | None = None,
        uri: Any = None,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: list[Any] | None = None,
        **settings: Any,
    ) -> None:
        self._name, self._uri = name, uri
        self._about: dict[str, Any] = {"group": group, "extra": extra, "watchers": watchers}
        self._settings = {"schedule": schedule, **settings}

    def __call__(self, function: Callable[..., Any]) -> AssetDefinition:
        name = self._name or function.__name__
        made = AssetDefinition(name, self._uri, **self._about)
        made.dag = _dag_of(function, name, [made], **self._settings)
        return made

    @staticmethod
    def multi(
        *, schedule: Any, outlets: Collection[BaseAsset], **settings: Any
    ) -> Callable[[Callable[..., Any]], MultiAssetDefinition]:
        """Declare a function that updates several assets."""
        if not outlets:
            raise ValueError("@asset.multi needs at least one asset in outlets.")

        def define(function: Callable[..., Any]) -> MultiAssetDefinition:
            made = MultiAssetDefinition(*outlets)
            made.dag = _dag_of(function, function.__name__, list(outlets), schedule=schedule, **settings)
            return made

        return define


def _dag_of(function: Any, name: str, outlets: list[BaseAsset], dag_id: str | None = None, **settings: Any) -> DAG:
    with DAG(dag_id or name, catchup=False, **settings) as dag:
        if isinstance(function, TaskFunction):
            function.override(outlets=outlets)()
            return dag
        inlets = []
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"@asset passes each argument of {name} by name, so it can't take {parameter}.")
            if parameter.name not in _GIVEN and parameter.default is parameter.empty:
                inlets.append(Asset.ref(name=parameter.name))
        AssetOperator(task_id=function.__name__, python_callable=function, inlets=inlets, outlets=outlets)
    return dag
