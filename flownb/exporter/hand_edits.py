"""What someone changed in an exported file, and whether a new export would keep it.

That takes the file as it was exported, its base. The checksum on the file's first line tells which text that is.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from flownb import project
from flownb.exporter import files
from flownb.exporter.errors import Refused
from flownb.line_diff import LineMatcher
from flownb.model.errors import FlownbError
from flownb.source import git
from flownb.source.logical_lines import Line, logical_lines
from flownb.source.text_file import TextFile

_BASES_KEPT = 200


class Version:
    """One text of an exported file. Its imports are a set, since export sorts and merges them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.physical = text.split("\n")
        header = text.count("\n") - files.unstamped(text).count("\n")
        self.lines: list[Line] = []
        #: Each top-level import as a statement with one name, and the line that has it.
        self.imports: dict[str, Line] = {}
        for line in logical_lines(text):
            if names := _single_imports(line):
                self.imports |= dict.fromkeys(names, line)
            elif line.start >= header:
                self.lines.append(line)
        self.keys = [(line.depth, line.key) for line in self.lines]

    def find(self, wanted: list[str]) -> list[int]:
        """Each place where lines with these keys follow one another, at any depth."""
        rarest = min(range(len(wanted)), key=lambda step: len(self._places.get(wanted[step], ())))
        starts = (at - rarest for at in self._places.get(wanted[rarest], ()) if at >= rarest)
        return [at for at in starts if [line.key for line in self.lines[at : at + len(wanted)]] == wanted]

    def has(self, line: Line) -> bool:
        return (line.depth, line.key) in self._key_set

    def is_top_level(self, at: int) -> bool:
        """Whether a line is outside every function, class and loop."""
        return not self.lines[at].depth or (self.lines[at].depth == 1 and self.headings[at].startswith("with "))

    @cached_property
    def headings(self) -> list[str]:
        """For each line, the key of the first line of its top-level statement."""
        found, heading = [], ""
        for line in self.lines:
            heading = line.key if line.tree and not line.depth else heading
            found.append(heading)
        return found

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, line in enumerate(self.lines):
            places[line.key].append(at)
        return places

    @cached_property
    def _key_set(self) -> set[tuple[int, str]]:
        return set(self.keys)


def _single_imports(line: Line) -> list[str]:
    node = line.tree.body[0] if line.tree and len(line.tree.body) == 1 and not line.depth else None
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    start = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
    comment = "".join(line.key.partition("  #")[1:])
    return [f"{start}import {ast.unparse(alias)}{comment * (alias is node.names[0])}" for alias in node.names]


class Edit(NamedTuple):
    """The logical lines `old` of the base became the lines `new` of the edited file. Or an import was added."""

    old: range
    new: range
    added_import: str = ""


class HandEdits:
    def __init__(self, base: str, edited: str) -> None:
        self.base, self.edited = Version(base), Version(edited)

    def version(self, export: str) -> Version:
        """An export is often the base, which need not be read again."""
        return self.base if export == self.base.text else Version(export)

    @cached_property
    def edits(self) -> list[Edit]:
        """An import that was removed is not among them: export leaves out those that are not used."""
        found = [Edit(range(0), range(0), line) for line in self.edited.imports if line not in self.base.imports]
        for kind, old, old_end, new, new_end in LineMatcher(self.base.keys, self.edited.keys).get_opcodes():
            if kind != "equal":
                found += self._split(range(old, old_end), range(new, new_end))
        return found

    def _split(self, old: range, new: range) -> list[Edit]:
        """Lines at either end that were only touched are edits of their own, since they may come from other cells."""
        is_parallel = [self.base.lines[at].depth for at in old] == [self.edited.lines[at].depth for at in new]
        first: list[Edit] = []
        last: list[Edit] = []
        while old and new and (is_parallel or self._is_alike(old[0], new[0])):
            first.append(Edit(old[:1], new[:1]))
            old, new = old[1:], new[1:]
        while old and new and self._is_alike(old[-1], new[-1]):
            last.insert(0, Edit(old[-1:], new[-1:]))
            old, new = old[:-1], new[:-1]
        return [*first, *([Edit(old, new)] if old or new else []), *last]

    def _is_alike(self, old: int, new: int) -> bool:
        before, after = self.base.lines[old], self.edited.lines[new]
        return before.depth == after.depth and is_alike(before, after)

    def missing_from(self, export: Version) -> list[Edit]:
        """The edits that an export does not have."""
        if export.keys == self.edited.keys:
            return [edit for edit in self.edits if edit.added_import and edit.added_import not in export.imports]
        place = self.places_in(export)
        return [edit for edit in self.edits if not self._is_in(export, place, edit)]

    def places_in(self, export: Version) -> dict[int, int]:
        """Which lines of the base an export still has, and where."""
        return LineMatcher(self.base.keys, export.keys).places()

    def _is_in(self, export: Version, place: dict[int, int], edit: Edit) -> bool:
        if edit.added_import:
            return edit.added_import in export.imports
        base = self.base
        # Look between the nearest lines that the export has kept, since the notebook may have changed others nearby.
        before = next((at for at in range(edit.old.start - 1, -1, -1) if at in place), -1)
        after = next((at for at in range(edit.old.stop, len(base.keys)) if at in place), len(base.keys))
        span = slice(place.get(before, -1) + 1, place.get(after, len(export.keys)))
        there = export.keys[span]
        old, new = [base.keys[at] for at in edit.old], [self.edited.keys[at] for at in edit.new]
        if not old:
            return _count(new, there) > _count(new, base.keys[before + 1 : after]) or self._was_moved(new, export)
        if not new:  # A line that the notebook has changed has not gone.
            others = [line for line in export.lines[span] if not self.edited.has(line)]
            if any(is_alike(base.lines[at], line) for at in edit.old for line in others):
                return False
        was, gone = Counter(base.keys[before + 1 : after]), Counter(old) - Counter(new)
        is_gone = all(there.count(key) <= was[key] - count for key, count in gone.items())
        return is_gone and (not new or _count(new, there) > 0)

    def _was_moved(self, new: list[tuple[int, str]], export: Version) -> bool:
        """Export may put new statements elsewhere, as when it lifts a helper out of the DAG's block."""
        wanted = [key for _, key in new]
        before, edited, exported = (each.find(wanted) for each in (self.base, self.edited, export))
        is_added = len(before) < len(edited) <= len(exported)
        return is_added and new[0][0] <= 1 and any(map(export.is_top_level, exported))

    def shown(self, edit: Edit) -> str:
        """As the lines of a diff."""
        if edit.added_import:
            return f"+{edit.added_import}"
        sides = (("-", self.base, edit.old), ("+", self.edited, edit.new))
        return "\n".join(
            sign + line
            for sign, version, span in sides
            if span
            for line in version.physical[version.lines[span[0]].start : version.lines[span[-1]].end]
        )

    def line_number(self, edit: Edit) -> int:
        """Where it is in the edited file."""
        lines = self.edited.lines
        if edit.added_import:
            return self.edited.imports[edit.added_import].start + 1
        return lines[edit.new.start].start + 1 if edit.new.start < len(lines) else len(self.edited.physical) - 1


def is_alike(one: Line, other: Line) -> bool:
    return SequenceMatcher(None, one.key[:400], other.key[:400], autojunk=False).ratio() > 0.6


def _count(wanted: Sequence[object], keys: Sequence[object]) -> int:
    return sum(keys[at : at + len(wanted)] == wanted for at, key in enumerate(keys) if key == wanted[0])


def hand_edits(path: Path, export: str) -> HandEdits:
    """The edits in the exported file `path`. `export` is what an export would write there now."""
    text = TextFile.read(path).text
    if not (stamp := files.read_stamp(text)):
        raise Refused(f"{path} was not written by an export, or has lost its first line, so its edits can't be told.")
    try:
        ast.parse(text)
    except SyntaxError as error:
        raise Refused(f"{path}, line {error.lineno}: {error.msg}. Mend that first.") from None
    for base in chain([export, text], _earlier_versions(path, stamp.checksum)):
        if files.checksum_of(base) == stamp.checksum:
            return HandEdits(base, text)
    if Version(text).keys == Version(export).keys and Version(text).imports.keys() <= Version(export).imports.keys():
        return HandEdits(text, text)
    raise Refused(
        f"Both {path} and its source have changed, and the file as it was exported is neither in git's history nor in "
        f"{project.home()}, so one side's edits can't be told from the other's. Fetch the whole history (git fetch "
        "--unshallow), or sync where it was exported. Otherwise merge by hand: export --diff shows the differences."
    )


def _earlier_versions(path: Path, checksum: str) -> Iterator[str]:
    kept = project.home() / "exports" / checksum
    for content in chain([kept.read_bytes()] if kept.is_file() else [], git.versions(path.resolve())):
        with suppress(FlownbError):
            yield TextFile(path, content).text


def remember(text: str) -> None:
    """Keep a base, for when it is edited before it is committed. Without it, sync still looks in git."""
    with suppress(FlownbError, OSError):
        folder = project.make_home() / "exports"
        files.write(folder / files.checksum_of(text), text.encode())
        for old in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[_BASES_KEPT:]:
            old.unlink()


def would_be_lost(path: Path, export: str) -> bool:
    """Whether `path` is an earlier export with hand edits, and the new one is not known to have them all."""
    text = TextFile.read(path).text if path.is_file() else ""
    if not (stamp := files.read_stamp(text)) or stamp.checksum == files.checksum_of(text):
        return False
    try:
        edits = hand_edits(path, export)
        return bool(edits.missing_from(edits.version(export)))
    except Refused:
        return True


def require_nothing_lost(contents: Mapping[Path, bytes], dag_file: Path, bundle: Path | None) -> None:
    """An export may overwrite its own earlier files, and a DAG file whose hand edits it has."""
    paths = files.outdated(contents)
    is_export = (
        dag_file.is_file() and dag_file in paths and files.read_stamp(dag_file.read_text("utf-8-sig", "replace"))
    )
    if is_export and not would_be_lost(dag_file, contents[dag_file].decode()):
        paths.remove(dag_file)
    files.require_ours(paths, bundle)
