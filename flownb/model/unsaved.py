"""Changes to the user's Python files that `%%edit` cells have made and `%flow save` has not yet written."""

from collections.abc import Callable

#: By a file's absolute path, the function that turns what is on disk into what is to be run.
changes: dict[str, Callable[[bytes], bytes]] = {}


def read(path: str) -> bytes:
    """A Python file's content, with those changes. Whatever runs or fingerprints the user's code reads it so."""
    with open(path, "rb", buffering=0) as file:
        content = file.read()
    return changes[path](content) if path in changes else content
