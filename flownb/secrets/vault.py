"""The encrypted file that holds a project's connections and Variables. Its key lives outside the project."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb import project
from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

Contents = dict[str, dict[str, Any]]
"""`{"connections": {conn_id: fields}, "variables": {key: text}}`"""


def read() -> Contents:
    """What is stored. The result is shared between callers: change it only through `editing`."""
    path = _path()
    try:
        token = path.read_bytes()
    except FileNotFoundError:
        return {"connections": {}, "variables": {}}
    return _decrypt(token, path)


@contextmanager
def editing() -> Iterator[Contents]:
    """A copy of the contents, stored when the block ends without an error. Other writers wait."""
    import fcntl

    home = project.make_home()
    with open(home / "secrets.lock", "w") as lock:
        with suppress(PermissionError):  # It is another user's, who has done this.
            os.fchmod(lock.fileno(), project.permissions(home))
        fcntl.flock(lock, fcntl.LOCK_EX)
        contents = {section: dict(entries) for section, entries in read().items()}
        yield contents
        _make_key()
        if not (path := _path()).exists():
            path.with_suffix(".owner").write_text(_user())
            path.with_suffix(".owner").chmod(project.permissions(home))
        os.replace(_private_file(path.parent, _cipher().encrypt(json.dumps(contents).encode())), path)


def key_path() -> Path:
    """One key serves all of a user's projects."""
    return _key_path(os.environb.get(b"XDG_CONFIG_HOME"), os.environb.get(b"HOME"))


@lru_cache(maxsize=1)
def _key_path(config: bytes | None, home: bytes | None) -> Path:
    """A task asks for each value that it reads, and making a path takes as long as a small task."""
    return Path(os.fsdecode(config) if config else Path.home() / ".config") / "flownb" / "key"


def digest_key() -> bytes:
    """The key for digests of values that may be secret, since a plain hash of a short password can be guessed."""
    return _digest_key(key_path())


@lru_cache(maxsize=1)
def _digest_key(path: Path) -> bytes:
    from hashlib import sha256

    try:
        _make_key()
        return sha256(b"digests " + path.read_bytes()).digest()
    except OSError:  # With nowhere to keep a key, digests can be compared only within this process.
        return os.urandom(32)


def _path() -> Path:
    """`secrets.enc`, unless that is another user's: in a shared folder, each has a file, as each has a key."""
    first = project.home() / "secrets.enc"
    own = first.with_name(f"secrets-{zlib.crc32(_user().encode()):08x}.enc")
    if own.exists():
        return own
    try:
        _decrypt(first.read_bytes(), first)
    except FileNotFoundError:
        return first
    except (FlownbError, PermissionError):
        owner = project.read_text(str(first.with_suffix(".owner")))
        return own if first.stat().st_uid != os.getuid() or owner not in ("", _user()) else first
    return first


def _user() -> str:
    return f"{os.getuid()} {key_path()}"


@lru_cache(maxsize=1)
def _decrypt(token: bytes, path: Path) -> Contents:
    from cryptography.fernet import InvalidToken

    try:
        contents: Contents = json.loads(_cipher().decrypt(token))
    except (FileNotFoundError, InvalidToken, ValueError):
        raise FlownbError(
            f"The connections and Variables in {path} can't be read with the key {key_path()}. "
            f"Put back the key they were stored with, or delete {path} and add them again."
        ) from None
    return contents


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(key_path().read_bytes())


def _make_key() -> None:
    from base64 import urlsafe_b64encode

    path = key_path()
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = _private_file(path.parent, urlsafe_b64encode(os.urandom(32)))
    try:
        os.link(draft, path)
    except FileExistsError:
        pass  # Another project made the key first, and may have used it already.
    finally:
        os.unlink(draft)


def _private_file(folder: Path, data: bytes) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return file.name
