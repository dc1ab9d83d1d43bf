"""Which releases of Airflow a project's requirements or image pin. These functions only read the text given."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

#: A requirement, wherever it stands: on a line of its own, in a quoted list, or after `pip install`.
_REQUIREMENT = (
    r"(?i)(?<![\w/.-])(?:apache[-_.]airflow(?P<part>[-_.]core|[-_.]task[-_.]sdk)?|(?<=- )airflow)(?![\w.-])"
    r"\s*?(?:\[[^]\n]*\])?[ \t(]*(?P<versions>(?:[<>=!~]=*[ \t]*v?\d[\w.*+]*[ \t,]*)*)\)?"
    r"""(?:[ \t]*;(?P<marker>(?:[^'"\n]|'[\w.]*'|\\?"[\w.]*\\?")*))?"""
)
#: Other ways to name a release. The groups are its major and minor version.
_RELEASES = (
    r"\bapache/airflow:(?:slim-)?([123])\.(\d+)?",
    r"/constraints-([123])\.(\d+)\.\d+/",
    r"\bastrocrpublic\.azurecr\.io/runtime:([3])\.(\d+)?",
    r"\b(?:ap-airflow|bitnami\w*/airflow|docker-airflow):([123])\b(?:\.(\d+))?",
    r"""\bAIRFLOW_VERSION\b[ =:"'-]+([123])\.(\d+)?""",
)
#: Astro Runtime's images of this name all hold Airflow 2, and from the sixth on each holds one release.
_ASTRO_FOR_2 = r"\bastronomer/astro-runtime:([4-9]|1\d)\."
_MINORS = range(13)

#: Releases, each as its major and minor version.
Pin = frozenset[tuple[int, int]]


@functools.lru_cache(maxsize=64)
def pins_in(text: str, is_toml: bool = False) -> list[Pin]:
    """What each mention of Airflow admits, in the text of a requirements file, a Dockerfile or the like.

    >>> [sorted(pin) for pin in pins_in("apache-airflow>=2.11,<3.1\\nFROM apache/airflow:2.11.2")]
    [[(2, 11), (2, 12), (3, 0)], [(2, 11)]]
    """
    if "airflow" not in text.lower() and "astro" not in text:
        return []
    lines = "\n".join(_toml_requirements(text)) if is_toml else re.sub(r"(?m)(^|\s)#.*", "", text)
    found = [_admitted(match) for match in re.finditer(_REQUIREMENT, lines)]
    found += [frozenset([(2, int(number) - 2)]) for number in re.findall(_ASTRO_FOR_2, lines)]
    for major, minor in (each for pattern in _RELEASES for each in re.findall(pattern, lines)):
        found.append(frozenset((int(major), int(each)) for each in ([minor] if minor else _MINORS)))
    return [pin for pin in found if pin]


def major_of(pins: Iterable[Pin]) -> int | None:
    """2 or 3, if the pins that admit only one major version agree on it. Airflow 1.10 counts as 2."""
    admitted = ({max(2, major) for major, _ in pin} for pin in pins)
    only = {min(majors) for majors in admitted if len(majors) == 1}
    return only.pop() if len(only) == 1 else None


@functools.lru_cache(maxsize=64)
def included_files(text: str) -> list[str]:
    """The files that a requirements file reads in turn."""
    return re.findall(r"""(?m)^[ \t]*(?:-r|-c|--requirement|--constraint)[ \t=]*["']?(?!\w+://)([^\s"']+)""", text)


def _admitted(requirement: re.Match[str]) -> Pin:
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    # Conda writes `airflow=2.9` for `==2.9.*`.
    versions = re.sub(r"^=(\d[\d.]*\d|\d)(?:\.\*)?", r"==\1.*", requirement["versions"].strip(" \t,"))
    try:
        if requirement["marker"] and not _applies(requirement["marker"].rstrip("\\ \t\r")):
            return frozenset()
        allowed = SpecifierSet(versions, prereleases=True)
        named = [each.version.removesuffix(".*") for each in allowed]
        releases = [f"{major}.{minor}.{patch}" for major in (1, 2, 3) for minor in _MINORS for patch in (0, 1, 99)]
        found = {(each.major, each.minor) for each in map(Version, allowed.filter([*named, *releases]))}
    except ValueError:
        return frozenset()
    if requirement["part"]:  # The task SDK's 1.1 goes with Airflow 3.1.
        own = 3 if "core" in requirement["part"].lower() else 1
        return frozenset((3, minor) for major, minor in found if major == own)
    return frozenset(found)


def _applies(marker: str) -> bool:
    from packaging.markers import Marker

    try:
        return Marker(marker).evaluate()
    except ValueError:  # The semicolon was a shell's.
        return True


def _toml_requirements(text: str) -> Iterator[str]:
    import tomllib

    tables: list[Any] = [tomllib.loads(text)]
    for table in tables:
        if isinstance(table, list):
            tables += table
        elif isinstance(table, str) and re.match(_REQUIREMENT, table):
            yield table
        elif isinstance(table, dict):
            for name, value in table.items():
                version = value.get("version") if isinstance(value, dict) else value
                if re.fullmatch(_REQUIREMENT, name) and isinstance(version, str):  # Poetry's and Pipenv's tables.
                    yield name + re.sub(r"^(?:\^|~(?!=)|(?=\d))\s*(\d+)[\w.*]*$", r"==\1.*", version.strip())
                elif name != "description":
                    tables.append(value)
