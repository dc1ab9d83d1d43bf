"""A call's arguments, and the file that they name."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from flownb.splitter.inference.values import FileUse, Value

_OPENS = re.compile(r"(builtins|io|gzip)\.open|pathlib\..*\.open|zipfile\.ZipFile")
_REPLACES = re.compile(
    r".*\.(to_(csv|parquet|json|excel|pickle|feather|html|stata|orc|xml|latex|markdown|string)|tofile|(write|sink)_\w+"
    r"|save\w*|imsave)"
)
_ALTERS = re.compile(r".*\.(to_hdf|ExcelWriter|HDFStore|mkdir|makedirs|touch|unlink|rmdir)|os\.remove\w*")
# These take the file second, or take two.
_ALTERS_ANY = re.compile(
    r"joblib\.dump|shutil\.\w+|pyarrow\..*\.write_\w+|zipfile\..*\.extract\w*|(os|pathlib\..*)\.(rename|replace|symlink)"
)
_READS = re.compile(
    r".*\.((read|scan)_\w+|imread|ExcelFile|ParquetFile|loadmat|[ri]?glob|iterdir|exists|is_?file|is_?dir|stat)"
    r"|numpy\.(load\w*|genfromtxt|fromfile|memmap)|joblib\.load|os\.(listdir|walk|scandir|path\.get\w+)"
    r"|IPython\.display\.(Image|SVG)|pyarrow\.dataset\.dataset|sklearn\.datasets\.load_(files|svmlight\w+)"
)
_PATH_KEYWORD = re.compile(r"file|path|fname|buf|io$|excel_writer|source|name$|src")


@dataclass
class Arguments:
    positional: list[Value] = field(default_factory=list)
    #: What `**` gives is under "**".
    keywords: dict[str, Value] = field(default_factory=dict)
    #: The keywords that are given something other than `None` or `False`.
    switched_on: set[str] = field(default_factory=set)

    @property
    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]


def file_use(origin: str, subject: Value, given: Arguments) -> FileUse | None:
    """The file that a call of a known library reads or writes."""
    if _ALTERS_ANY.fullmatch(origin):
        return FileUse("{}", writes=True, adds=True)
    named = [value for name, value in given.keywords.items() if _PATH_KEYWORD.match(name)]
    values = [subject] * origin.startswith("pathlib.") + given.positional + named
    if not values:
        return FileUse("{}", writes=False) if origin in ("os.listdir", "os.scandir") else None
    path = values[0].text or "{}"
    if _OPENS.fullmatch(origin):
        mode = given.keywords.get("mode", values[1] if len(values) > 1 else Value(text="r")).text
        return FileUse(path, writes=mode not in ("r", "rb", "rt"), adds=mode not in ("w", "wb", "wt"))
    if _REPLACES.fullmatch(origin) or _ALTERS.fullmatch(origin):
        return FileUse(path, writes=True, adds="mode" in given.keywords or not _REPLACES.fullmatch(origin))
    return FileUse(path, writes=False) if _READS.fullmatch(origin) else None
