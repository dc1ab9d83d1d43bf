"""The fsspec filesystem behind a URL, after the running task's redirects."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from flownb.model import runtime
from flownb.model.errors import FlownbError
from flownb.providers import packages
from flownb.providers.connection import Connection, link_airflow

_LOCAL = ("", "file", "local")


class _Cloud(NamedTuple):
    provider: str
    default_conn_id: str


_CLOUDS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), _Cloud("airflow.providers.amazon", "aws_default")),
    **dict.fromkeys(("gs", "gcs"), _Cloud("airflow.providers.google", "google_cloud_default")),
    **dict.fromkeys(("abfs", "abfss", "adl"), _Cloud("airflow.providers.microsoft.azure", "wasb_default")),
}


class Url(NamedTuple):
    """`s3://aws@lake/raw` has the protocol `s3`, the connection `aws` and the path `lake/raw`."""

    protocol: str
    conn_id: str | None
    path: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        protocol, separator, rest = text.partition("://")
        if not separator:
            return cls("", None, text)
        bucket, slash, key = rest.partition("/")
        conn_id, _, bucket = bucket.rpartition("@")
        return cls(protocol.lower(), conn_id or None, bucket + slash + key)

    @property
    def is_local(self) -> bool:
        return self.protocol in _LOCAL


def checked_redirects(redirects: Mapping[str, str]) -> dict[str, str]:
    """A run's `storage=`, with absolute folders, so that it means the same when the run is resumed."""
    checked = {}
    for source, target in redirects.items():
        if not Url.parse(source).protocol:
            raise FlownbError(f'storage= redirects a URL, as in {{"s3://lake": "./lake"}}, and {source!r} is none.')
        url = Url.parse(target)
        checked[source if source.endswith("://") else source.rstrip("/")] = (
            os.path.abspath(os.path.expanduser(url.path)) if url.is_local else target
        )
    return checked


def locate(url: Url, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The filesystem, and the path within it."""
    fsspec = import_module("fsspec")

    if target := _redirected(url):
        if target.is_local:  # In an object store, a folder need not be made first.
            return fsspec.filesystem("file", auto_mkdir=True), target.path
        return _filesystem(target, {}), target.path
    if url.is_local:
        return fsspec.filesystem("file", **options), os.path.abspath(url.path)
    return _filesystem(url, options), url.path


def redirected_path(url: Url) -> str:
    return (_redirected(url) or url).path


def _redirected(url: Url) -> Url | None:
    running: Any = runtime.in_this_thread()
    redirects = running.run.record.setup.redirects.get("storage", {}) if running else {}
    for source, target in sorted(redirects.items(), key=lambda pair: -len(Url.parse(pair[0]).path)):
        old, new = Url.parse(source), Url.parse(target)
        if _kind(old) == _kind(url) and (not old.path or f"{url.path}/".startswith(f"{old.path}/")):
            path = f"{new.path.rstrip('/')}/{url.path.removeprefix(old.path).lstrip('/')}".rstrip("/")
            return Url(new.protocol, new.conn_id or (url.conn_id if new.protocol == url.protocol else None), path)
    return None


def _kind(url: Url) -> object:
    """The same for `s3` and `s3a`."""
    return _CLOUDS.get(url.protocol) or ("file" if url.is_local else url.protocol)


def _filesystem(url: Url, options: Mapping[str, Any]) -> Any:
    fsspec = import_module("fsspec")

    cloud = _CLOUDS.get(url.protocol)
    if cloud is None and url.conn_id is None:
        return fsspec.filesystem(url.protocol, **options)
    # With no connection a provider would use this machine's own credentials, so the usual one has to be defined.
    connection = Connection.get(url.conn_id or (cloud.default_conn_id if cloud else ""))
    if cloud is None or packages.is_installed(cloud.provider):
        from flownb.providers.runtime.patch_airflow import is_airflow_3

        link_airflow()
        module = "airflow.sdk.io.fs" if is_airflow_3() else "airflow.io"
        return import_module(module).get_fs(url.protocol, connection.conn_id, dict(options))
    if cloud is _CLOUDS["s3"] and "role_arn" not in connection.extra_dejson:
        return _s3(connection, options)
    raise packages.missing(f"{url.protocol}://", packages.package_of(cloud.provider))


def _s3(connection: Connection, options: Mapping[str, Any]) -> Any:
    """A plain login needs no provider."""
    try:
        s3fs = import_module("s3fs")
    except ModuleNotFoundError:
        raise packages.MissingProvider(
            "s3:// needs a package that is not installed. Run: pip install s3fs\n"
            'Or redirect it to a folder, with run(storage={"s3://BUCKET": "./folder"}).'
        ) from None
    extra = connection.extra_dejson
    return s3fs.S3FileSystem(
        key=connection.login or extra.get("aws_access_key_id"),
        secret=connection.password or extra.get("aws_secret_access_key"),
        token=extra.get("aws_session_token"),
        endpoint_url=extra.get("endpoint_url"),
        client_kwargs={"region_name": extra.get("region_name")},
        **{"use_listings_cache": False, **options},
    )
