"""Whose code a file holds: flownb's, a library's or the user's."""

import os

#: flownb's own folder, ending in a separator.
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_installed(path: str) -> bool:
    """Whether a file or folder belongs to the standard library or to an installed package."""
    return "site-packages" in path or "dist-packages" in path or (path + os.sep).startswith(_STANDARD_LIBRARY)


def is_users_file(path: str) -> bool:
    """Whether a code object's file is neither flownb's, nor a library's, nor made up, as `<string>` is."""
    return not (is_installed(path) or path.startswith((PACKAGE_FOLDER, "<frozen", "<string")))
