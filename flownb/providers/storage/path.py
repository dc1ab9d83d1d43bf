"""`ObjectStoragePath`: a path in an object store, used like one of `pathlib`."""

from __future__ import annotations

import posixpath
import shutil
import stat
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar, Self

from flownb.providers.storage.filesystems import Url, locate, redirected_path


class Stat(dict[str, Any]):
    """What fsspec knows of a file, with the usual fields of `os.stat`."""

    @property
    def st_size(self) -> int:
        return int(self.get("size") or 0)

    @property
    def st_mtime(self) -> float:
        found = self.get("mtime") or self.get("LastModified") or self.get("last_modified") or 0
        return found.timestamp() if isinstance(found, datetime) else float(found)

    @property
    def st_mode(self) -> int:
        return int(self.get("mode") or (stat.S_IFDIR if self.get("type") == "directory" else stat.S_IFREG))


class ObjectStoragePath:
    """A file or folder on S3, Cloud Storage, Azure or a disk. It names its connection, and can pass between tasks.

    >>> path = ObjectStoragePath("s3://aws_default@lake/raw") / "orders.csv"
    >>> path.conn_id, path.bucket, path.key
    ('aws_default', 'lake', 'raw/orders.csv')
    """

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

    # Its name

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
        return PurePosixPath(self._path).relative_to(ObjectStoragePath(other)._path)

    def match(self, pattern: str) -> bool:
        return PurePosixPath(self._path).match(pattern)

    def samestore(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and (self.protocol, self.conn_id) == (other.protocol, other.conn_id)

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

    def __lt__(self, other: ObjectStoragePath) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": self.storage_options}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    # Its content

    @property
    def fs(self) -> Any:
        """fsspec's filesystem. With `path`, it follows the run's redirects."""
        return locate(self._url, self.storage_options)[0]

    @property
    def path(self) -> str:
        return redirected_path(self._url)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        filesystem, path = locate(self._url, self.storage_options)
        return getattr(filesystem, method)(path, *args, **kwargs)

    def open(self, mode: str = "r", **kwargs: Any) -> IO[Any]:
        file: IO[Any] = self._call("open", mode, **kwargs)
        return file

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        with self.open("r", encoding=encoding, errors=errors) as file:
            return str(file.read())

    def write_bytes(self, data: bytes) -> int:
        with self.open("wb") as file:
            return file.write(data)

    def write_text(self, data: str, encoding: str | None = None, errors: str | None = None) -> int:
        with self.open("w", encoding=encoding, errors=errors) as file:
            return file.write(data)

    def exists(self) -> bool:
        return bool(self._call("exists"))

    def is_file(self) -> bool:
        return bool(self._call("isfile"))

    def is_dir(self) -> bool:
        return bool(self._call("isdir"))

    def stat(self) -> Stat:
        return Stat(self._call("info"), protocol=self.protocol, conn_id=self.conn_id)

    def size(self) -> int:
        return int(self._call("size"))

    def checksum(self) -> int:
        return int(self._call("checksum"))

    def ukey(self) -> str:
        return str(self._call("ukey"))

    def read_block(self, offset: int, length: int, delimiter: bytes | None = None) -> bytes:
        return bytes(self._call("read_block", offset, length, delimiter))

    def sign(self, expiration: int = 100, **kwargs: Any) -> str:
        return str(self._call("sign", expiration=expiration, **kwargs))

    def iterdir(self) -> Iterator[Self]:
        if self.is_file():
            raise NotADirectoryError(str(self))
        return self._below(self._call("ls", detail=False))

    def glob(self, pattern: str) -> Iterator[Self]:
        filesystem, path = locate(self._url, self.storage_options)
        return self._below(filesystem.glob(f"{path}/{pattern}"))

    def rglob(self, pattern: str) -> Iterator[Self]:
        return self.glob(f"**/{pattern}")

    def _below(self, found: list[str]) -> Iterator[Self]:
        """What a filesystem has listed under this path, by the names that it has without any redirect."""
        here = locate(self._url, self.storage_options)[1].strip("/")
        names = (name.strip("/").removeprefix(here).lstrip("/") for name in sorted(found))
        return (self / name for name in names if name)

    # Changing it

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if not self.exists():
            self._call("mkdir", create_parents=parents or not self._url.is_local)
        elif not exist_ok:
            raise FileExistsError(str(self))

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        if not self.exists():
            self.write_bytes(b"")
        elif not exist_ok:
            raise FileExistsError(str(self))

    def unlink(self, missing_ok: bool = False) -> None:
        if self.exists():
            self._call("rm", recursive=False)
        elif not missing_ok:
            raise FileNotFoundError(str(self))

    def rmdir(self, recursive: bool = True) -> None:
        if not self.is_dir():
            raise NotADirectoryError(str(self))
        if not recursive and next(self.iterdir(), None):
            raise OSError(f"{self} is not empty.")
        self._call("rm", recursive=True)

    def copy(self, dst: Any, recursive: bool = False) -> None:
        """Copy a file, or with `recursive` a folder. A target that is a folder gets it under its own name."""
        target = ObjectStoragePath(dst)
        if target.is_dir() or str(dst).endswith("/"):
            target /= self.name
        if not self.is_dir():
            self._copy_file(target)
        elif not recursive:
            raise IsADirectoryError(f"{self} is a folder. Give recursive=True.")
        else:
            for file in self._below(self._call("find")):
                (copy := target / file.relative_to(self)).parent.mkdir(parents=True, exist_ok=True)
                file._copy_file(copy)

    def _copy_file(self, target: ObjectStoragePath) -> None:
        if target == self:
            raise shutil.SameFileError(f"{self} can't be copied onto itself.")
        with self.open("rb") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)

    def move(self, path: Any, recursive: bool = False) -> None:
        self.copy(path, recursive)
        self._call("rm", recursive=recursive)

    def rename(self, target: Any) -> ObjectStoragePath:
        moved = ObjectStoragePath(target)
        if self._url.is_local != moved._url.is_local:
            raise ValueError(f"{self} can be renamed only within its store, and {target} is not in it. Use move.")
        self.move(moved, recursive=self.is_dir())
        return moved

    replace = rename
