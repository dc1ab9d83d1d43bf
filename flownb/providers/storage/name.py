"""The name of a file in an object store, and taking it apart. Nothing here reaches the store."""

from __future__ import annotations

import posixpath
from pathlib import PurePosixPath
from typing import Any, ClassVar, Self

from flownb.providers.storage.filesystems import Url


class StorageName:
    """It is to `ObjectStoragePath` what `PurePath` is to `Path`."""

    __version__: ClassVar[int] = 1
    sep = "/"
    #: As a task's argument, it may hold templates.
    template_fields = ("_path",)

    def __init__(self, *parts: Any, protocol: str | None = None, conn_id: str | None = None, **options: Any) -> None:
        first = parts[0] if parts else ""
        url = Url.parse(str(first))
        self.protocol: str = url.protocol or protocol or ""
        self.conn_id = conn_id or url.conn_id
        self.storage_options = {**getattr(first, "storage_options", {}), **options}
        self._path: str = url.path
        for part in map(str, parts[1:]):
            is_in_bucket = part.startswith("/") and not self._url.is_local
            self._path = f"{self._path}/{part}" if is_in_bucket else posixpath.join(self._path, part)
        self._path = self._path.rstrip("/") or self._path[:1]

    @property
    def _url(self) -> Url:
        return Url(self.protocol, self.conn_id, self._path)

    def _at(self, path: object) -> Self:
        return type(self)(str(path), protocol=self.protocol, conn_id=self.conn_id, **self.storage_options)

    @property
    def bucket(self) -> str:
        return "" if self._url.is_local else self._path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self._path.removeprefix(self.bucket).lstrip("/")

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.key).suffixes

    @property
    def parts(self) -> tuple[str, ...]:
        return (f"{self.bucket}/", *PurePosixPath(self.key).parts) if self.bucket else PurePosixPath(self._path).parts

    @property
    def parent(self) -> Self:
        return self._at(PurePosixPath(self._path).parent) if self.key else self

    @property
    def parents(self) -> list[Self]:
        return [] if self.parent == self else [self.parent, *self.parent.parents]

    def joinpath(self, *parts: Any) -> Self:
        return type(self)(self, *parts, protocol=self.protocol, conn_id=self.conn_id)

    __truediv__ = joinpath

    def with_name(self, name: str) -> Self:
        return self._at(PurePosixPath(self._path).with_name(name))

    def with_stem(self, stem: str) -> Self:
        return self._at(PurePosixPath(self._path).with_stem(stem))

    def with_suffix(self, suffix: str) -> Self:
        return self._at(PurePosixPath(self._path).with_suffix(suffix))

    def relative_to(self, other: Any) -> PurePosixPath:
        return PurePosixPath(self._path).relative_to(StorageName(other)._path)

    def match(self, pattern: str) -> bool:
        return PurePosixPath(self._path).match(pattern)

    def samestore(self, other: object) -> bool:
        return isinstance(other, StorageName) and (self.protocol, self.conn_id) == (other.protocol, other.conn_id)

    def as_uri(self) -> str:
        return str(self)

    def __str__(self) -> str:
        if not self.protocol:
            return self._path
        end = "/" if self.bucket and not self.key else ""
        return f"{self.protocol}://{f'{self.conn_id}@' if self.conn_id else ''}{self._path}{end}"

    def __repr__(self) -> str:
        return f"ObjectStoragePath({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return self.samestore(other) and str(self) == str(other)

    def __lt__(self, other: StorageName) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": self.storage_options}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])
