"""Assets (Airflow 2's datasets): named data that tasks update and that DAGs can be scheduled on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from flownb.model import scope, strictness

#: A condition as plain data: a key, or "and" or "or" with a list of conditions.
Expression = str | tuple[str, list["Expression"]]
#: What the provider of a scheme wants after it. Where a form has no path, any will do.
_URI_FORMS = {
    **dict.fromkeys(["s3", "gs"], "BUCKET"),
    **dict.fromkeys(["postgres", "postgresql", "redshift"], "HOST/DATABASE/SCHEMA/TABLE"),
    **dict.fromkeys(["mysql", "mariadb", "hive"], "HOST/DATABASE/TABLE"),
    "bigquery": "PROJECT/DATASET/TABLE",
}


class BaseAsset:
    """An asset, or a condition on several. `a & b` waits for both and `a | b` for either."""

    def __and__(self, other: BaseAsset) -> AssetAll:
        return AssetAll(*(self.objects if type(self) is AssetAll else [self]), other)

    def __or__(self, other: BaseAsset) -> AssetAny:
        return AssetAny(*(self.objects if type(self) is AssetAny else [self]), other)

    @property
    def keys(self) -> tuple[str, ...]:
        """How events are filed. A condition waits on the first key, and an update is filed under all of them."""
        return ()

    def leaves(self) -> Iterator[BaseAsset]:
        yield self

    def as_expression(self) -> Expression:
        return self.keys[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseAsset) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        return self.keys


class Asset(BaseAsset):
    """Data that a task updates by succeeding.

    >>> orders = Asset("s3://shop/orders.parquet")
    >>> BashOperator(task_id="export", bash_command="./export.sh", outlets=[orders])
    >>> DAG("report", schedule=[orders])
    """

    asset_type: ClassVar[str] = "asset"

    def __init__(
        self,
        name: str | None = None,
        uri: Any = None,
        *,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: list[Any] | None = None,
        access_control: Any = None,
    ) -> None:
        if name is None and uri is None:
            raise TypeError(f"{type(self).__name__}() needs a name or a uri")
        self.name = _checked(str(uri) if name is None else name)
        self.uri = _normalised(_checked(self.name if uri is None else str(uri)))
        if strictness.objector.get():
            _check_for_airflow_3(self)
        self.group = self.asset_type if group is None else group
        self.extra = extra or {}
        self.watchers = watchers or []
        self.access_control = access_control

    @staticmethod
    def ref(*, name: str = "", uri: str = "") -> AssetRef:
        """An asset that is defined elsewhere, by its name or its URI."""
        if bool(name) == bool(uri):
            raise TypeError("Asset.ref takes either name= or uri=")
        return AssetRef(name, uri)

    @property
    def keys(self) -> tuple[str, ...]:
        return f"uri:{self.uri}", f"name:{self.name}"

    def __fspath__(self) -> str:
        return self.uri

    def __str__(self) -> str:
        return self.uri if _normalised(self.name) == self.uri else self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class Dataset(Asset):
    """Airflow 2's spelling of `Asset`."""

    asset_type = "dataset"


class Model(Asset):
    asset_type = "model"


class AssetRef(BaseAsset):
    def __init__(self, name: str, uri: str) -> None:
        self.name, self.uri = name, uri

    @property
    def keys(self) -> tuple[str, ...]:
        return (f"name:{self.name}" if self.name else f"uri:{_normalised(self.uri)}",)

    def __repr__(self) -> str:
        return self.name or self.uri


class AssetAlias(BaseAsset):
    """Stands for assets that a task names only when it runs: `outlet_events[alias].add(Asset(…))`."""

    def __init__(self, name: str, *, group: str = "asset") -> None:
        self.name, self.group = _checked(name), group

    @property
    def keys(self) -> tuple[str, ...]:
        return (f"alias:{self.name}",)

    def __repr__(self) -> str:
        return self.name


class _Condition(BaseAsset):
    word: ClassVar[str]

    def __init__(self, *objects: BaseAsset) -> None:
        if strangers := [item for item in objects if not isinstance(item, BaseAsset)]:
            raise TypeError(f"A condition on assets can't include {strangers[0]!r}: wrap it in Asset(…)")
        self.objects = objects

    def leaves(self) -> Iterator[BaseAsset]:
        for item in self.objects:
            yield from item.leaves()

    def as_expression(self) -> Expression:
        return self.word, [item.as_expression() for item in self.objects]

    def _identity(self) -> tuple[Any, ...]:
        return self.word, self.objects

    def __repr__(self) -> str:
        parts = (f"({item})" if isinstance(item, _Condition) else str(item) for item in self.objects)
        return f" {self.word} ".join(parts)


class AssetAll(_Condition):
    word = "and"


class AssetAny(_Condition):
    word = "or"


class AssetWatcher:
    """A trigger that updates an asset on Airflow. It is kept for drawing and export, and never fires here."""

    def __init__(self, name: str, trigger: Any) -> None:
        self.name, self.trigger = name, trigger


class Metadata:
    """Yield one from a task to attach `extra` to the update of an outlet.

    >>> orders = Asset("s3://shop/orders.parquet")
    >>> @task(outlets=[orders])
    ... def write():
    ...     yield Metadata(orders, {"rows": 120})
    """

    def __init__(self, asset: Asset, extra: dict[str, Any] | None = None, alias: AssetAlias | None = None) -> None:
        self.asset, self.extra, self.alias = asset, extra or {}, alias


def _checked(name: object) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > 1500:
        raise ValueError(f"An asset's name or URI is text of 1 to 1,500 characters, not {name!r:.60}")
    return name


def _check_for_airflow_3(asset: Asset) -> None:
    """Airflow 2 only warns of a URI that a provider's rule refuses, and has no names."""
    from urllib.parse import urlsplit

    if scope.dialect_choice.get().dialect.datasets:
        return
    if asset.name in ("self", "context"):
        strictness.tolerate(f"an asset can't be called {asset.name} there.")
    parts = urlsplit(asset.uri)
    form = _URI_FORMS.get(parts.scheme, "")
    if form and not (parts.netloc and form.count("/") in (0, parts.path.count("/"))):
        strictness.tolerate(
            f"its provider refuses the asset {asset.uri}. Write {parts.scheme}://{form}, or use a plain name."
        )


def _normalised(uri: str) -> str:
    """The spelling under which Airflow files a URI: no password, fragment or final slash, and a sorted query."""
    from urllib.parse import parse_qsl, urlencode, urlsplit

    parts = urlsplit(uri)
    if not parts.scheme or parts.scheme.startswith("x-"):
        return uri
    if parts.scheme == "airflow":
        raise ValueError(f"Airflow reserves the scheme of {uri!r}: choose another")
    return parts._replace(
        netloc=parts.netloc.rpartition("@")[2] if parts.password else parts.netloc,
        path=parts.path.rstrip("/") or "/",
        query=urlencode(sorted(parse_qsl(parts.query))),
        fragment="",
    ).geturl()
