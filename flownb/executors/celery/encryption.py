"""The secret that kernels and Celery workers share, and the frames that are encrypted and signed with it.

A worker runs whatever code it is sent, and is sent connections' passwords. The broker is trusted with neither.
"""

from __future__ import annotations

import functools
import hashlib
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from flownb.model.errors import FlownbError
from flownb.secrets.vault import key_path

VARIABLE = "FLOWNB_WORKER_SECRET"
_SHORTEST = 16
_NONCE = 12


class Seal:
    """For one mailbox. A frame opens only in the mailbox that it was sealed for."""

    def __init__(self, key: bytes, mailbox: str) -> None:
        self._cipher = AESGCM(hashlib.blake2b(mailbox.encode(), key=key, digest_size=32).digest())

    def close(self, frame: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return nonce + self._cipher.encrypt(nonce, frame, None)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
        except (InvalidTag, ValueError):
            raise FlownbError(
                f"The worker and the kernel have different secrets. Give both the same {VARIABLE}."
            ) from None


def shared_key() -> bytes:
    """From the environment, else from a private file that this user's kernels and workers on one machine share."""
    secret = os.environ.get(VARIABLE, "").strip() or _users_own()
    if len(secret) < _SHORTEST:
        raise FlownbError(f"{VARIABLE} must have at least {_SHORTEST} characters. Make one with: openssl rand -hex 32")
    return _stretched(secret)


@functools.lru_cache(maxsize=4)
def _stretched(secret: str) -> bytes:
    return hashlib.scrypt(secret.encode(), salt=b"flownb workers", n=2**14, r=8, p=1, dklen=32)


def _users_own() -> str:
    import fcntl

    path = key_path().with_name("worker-secret")
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (secret := file.read().strip()):
            file.write(secret := os.urandom(32).hex())
    return secret
