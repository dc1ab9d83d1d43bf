"""Frames between a kernel and a relay, in order and once each, over mailboxes that may lose or repeat messages.

Each direction is a stream of bytes. A message holds a piece of the stream with its offset, and says how much of the
other direction has arrived. The sender keeps what is not yet confirmed, and sends it again when told of a gap. One
message goes out each tick even if it is empty, which shows a gap at the end, and that the sender is alive.

So a broker may restart, and a network may drop for a while, at no cost but time.
"""

from __future__ import annotations

import os
import struct
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from flownb.model.errors import FlownbError

TICK = 0.5
#: A connection that has brought nothing for so long may be broken without knowing it, and is made anew.
SECONDS_TO_RECONNECT = 4
_PIECE = 256 * 1024
#: The most that is sent ahead of confirmation. Redis drops a subscriber for whom it has to hold 8 MB.
_WINDOW = 16 * _PIECE
#: The sender's name, the piece's offset, the bytes received, whether some were missed, and whether it is the last.
_HEADER = struct.Struct("!39sQQ??")
_LENGTH = struct.Struct("!Q")


class Mailbox(Protocol):
    """One end's way to the other. A `FlownbError` ends the job; after any other error the call is made again."""

    def listen(self) -> Generator[bytes, None, None]:
        """Connect and yield what arrives, with an empty message once connected. After `close` it must soon yield."""

    def put(self, name: str, message: bytes) -> bool:
        """False if nobody listens under that name."""

    def close(self) -> None: ...


def new_name() -> str:
    return f"flownb-{os.urandom(16).hex()}"


def with_length(data: bytes) -> bytes:
    return _LENGTH.pack(len(data)) + data


def take_whole(buffer: bytearray) -> Iterator[bytes]:
    """Remove and yield what `with_length` made, for as much as has arrived."""
    while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
        data = bytes(buffer[_LENGTH.size : end])
        del buffer[:end]
        yield data


class Link:
    """One end. Without a `peer`, it takes the first that writes to it, and turns all others away."""

    def __init__(self, name: str, mailbox: Mailbox, peer: str | None = None) -> None:
        self._name, self._mailbox, self.peer = name, mailbox, peer
        #: Seconds since the peer was last heard. Time in which this process could not listen is left out.
        self.silence = 0.0
        #: Since when the mailbox has said that nobody listens, if it does.
        self.unread_since: float | None = None
        #: The mailbox's last error, and when that was.
        self.error, self.failed_at = "", float("-inf")
        self._unconfirmed, self._incoming = bytearray(), bytearray()
        self._confirmed = self._sent = self._received = self._reported = 0
        self._has_gap = self._is_closed = False
        self._turned_away: set[str] = set()
        self._changed = threading.Condition()
        self._is_listening = threading.Event()
        self._arrived: SimpleQueue[bytes | FlownbError | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="flownb link writer", daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, name="flownb link reader", daemon=True).start()

    def send(self, frame: bytes) -> None:
        """It never waits for the network."""
        with self._changed:
            self._unconfirmed += with_length(frame)
            self._changed.notify()

    def frames(self) -> Iterator[bytes | None]:
        """The peer's frames until it is gone, with None on connecting, on `wake` and after each tick without one."""
        while True:
            try:
                item = self._arrived.get(timeout=TICK)
            except Empty:
                item = None
                self.silence += TICK
            if isinstance(item, FlownbError):
                raise item
            if item == b"":
                return
            yield item

    def wake(self) -> None:
        self._arrived.put(None)

    def close(self) -> None:
        """Tell the peer, if that can be done promptly."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._writer.join(2 * TICK)
        with suppress(Exception):
            self._mailbox.close()

    def _read(self) -> None:
        while not self._is_closed:
            try:
                with closing(self._mailbox.listen()) as messages:
                    for message in messages:
                        if self._is_closed:
                            return
                        if not self._is_listening.is_set():
                            self._is_listening.set()
                            self.wake()
                        if message:
                            self._take(message)
            except Exception as error:
                self._note(error)

    def _take(self, message: bytes) -> None:
        sender, offset, received, has_gap, is_last = _HEADER.unpack_from(message)
        with self._changed:
            self.peer = self.peer or sender.decode()
            if sender.decode() != self.peer:
                self._turned_away |= set() if is_last else {sender.decode()}
            else:
                self.silence = 0
                self._take_confirmation(received, has_gap)
                self._take_piece(offset, message[_HEADER.size :])
                if is_last:
                    self._arrived.put(b"")
            self._changed.notify()

    def _take_confirmation(self, received: int, has_gap: bool) -> None:
        if received >= self._confirmed:
            del self._unconfirmed[: received - self._confirmed]
            self._confirmed = received
            self._sent = received if has_gap else max(received, self._sent)

    def _take_piece(self, offset: int, piece: bytes) -> None:
        self._has_gap = offset > self._received
        if not self._has_gap:
            self._incoming += piece[self._received - offset :]
            self._received = max(self._received, offset + len(piece))
            for frame in take_whole(self._incoming):
                self._arrived.put(frame)

    def _write(self) -> None:
        self._is_listening.wait(TICK)  # So that the answer to the first message is heard.
        is_greeting = bool(self.peer)
        while True:
            with self._changed:
                self._changed.wait_for(self._has_news, TICK)
                is_last = self._is_closed
                messages = {name: _HEADER.pack(self._name.encode(), 0, 0, False, True) for name in self._turned_away}
                self._turned_away.clear()
                if self.peer:
                    messages[self.peer] = self._next_message()
            for name, message in messages.items():
                self._put(name, message)
            if is_greeting and self.unread_since:
                # Nobody wants it. It must say no more, or a kernel that listens again would take it for its relay.
                self._arrived.put(b"")
                return
            if is_last:
                return
            is_greeting = False

    def _has_news(self) -> bool:
        can_send = self._sent - self._confirmed < min(len(self._unconfirmed), _WINDOW)
        return can_send or self._is_closed or bool(self._turned_away) or self._received - self._reported > _WINDOW / 4

    def _next_message(self) -> bytes:
        start = self._sent - self._confirmed
        piece = self._unconfirmed[start : start + _PIECE] if start < _WINDOW else b""
        header = _HEADER.pack(self._name.encode(), self._sent, self._received, self._has_gap, self._is_closed)
        self._sent += len(piece)
        self._reported, self._has_gap = self._received, False
        return header + piece

    def _put(self, name: str, message: bytes) -> None:
        try:
            is_read = self._mailbox.put(name, message)
        except Exception as error:
            self._note(error)
            return
        if name == self.peer:
            self.unread_since = None if is_read else self.unread_since or time.monotonic()

    def _note(self, error: Exception) -> None:
        if isinstance(error, FlownbError):
            self._arrived.put(error)
        self.error, self.failed_at = f"{type(error).__name__}: {error}", time.monotonic()
        time.sleep(TICK)
