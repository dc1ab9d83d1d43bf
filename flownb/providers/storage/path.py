"""`ObjectStoragePath`: a path in an object store, used like one of `pathlib`."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any, Self

from flownb.providers.storage.filesystems import locate, redirected_path
from flownb.providers.storage.name import StorageName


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


class ObjectStoragePath(StorageName):
    """A file or folder on S3, Cloud Storage, Azure or a disk. It names its connection, and can pass between tasks.

    >>> path = ObjectStoragePath("s3://aws_default@lake/raw") / "orders.csv"
    >>> path.conn_id, path.bucket, path.key
    ('aws_default', 'lake', 'raw/orders.csv')
    """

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

    def walk(self, top_down: bool = True) -> Iterator[tuple[Self, list[str], list[str]]]:
        """Each folder with the names of its folders and of its files, as `os.walk` gives them."""
        entries = {path.name: path.is_dir() for path in self.iterdir()}
        folders, files = ([name for name in entries if entries[name] is wanted] for wanted in (True, False))
        if top_down:
            yield self, folders, files
        for name in folders:
            yield from (self / name).walk(top_down)
        if not top_down:
            yield self, folders, files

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
        if self._is_at(target):
            raise shutil.SameFileError(f"{self} can't be copied onto itself.")
        with self.open("rb") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)

    def _is_at(self, other: ObjectStoragePath) -> bool:
        """One file can have two names: with and without `file://` or a connection, or by way of a redirect."""
        (filesystem, path), (theirs, their_path) = (locate(each._url, each.storage_options) for each in (self, other))
        if "file" in filesystem.protocol and "file" in theirs.protocol:
            return os.path.realpath(path) == os.path.realpath(their_path)
        return self == other or (filesystem is theirs and path == their_path)

    def move(self, path: Any, recursive: bool = False) -> None:
        self.copy(path, recursive)
        self._call("rm", recursive=recursive)

    def copy_into(self, target_dir: Any, recursive: bool = False) -> None:
        self.copy(_folder(target_dir), recursive)

    def move_into(self, target_dir: Any, recursive: bool = False) -> None:
        self.move(_folder(target_dir), recursive)

    def rename(self, target: Any) -> ObjectStoragePath:
        moved = ObjectStoragePath(target)
        if self._url.is_local != moved._url.is_local:
            raise ValueError(f"{self} can be renamed only within its store, and {target} is not in it. Use move.")
        self.move(moved, recursive=self.is_dir())
        return moved

    replace = rename


def _folder(path: Any) -> ObjectStoragePath:
    if not (folder := ObjectStoragePath(path)).is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    return folder
