"""Which major version of Airflow a project's requirements or image pin. These functions only read the text given."""

import functools
import re
from collections.abc import Iterator
from typing import Any

#: A requirement, wherever it stands: on a line of its own, in a quoted list, or after `pip install`.
_REQUIREMENT = (
    r"(?i)(?<![\w/.-])(?:apache[-_.]airflow(?P<part>[-_.]core|[-_.]task[-_.]sdk)?|(?<=- )airflow)(?![\w.-])"
    r"\s*?(?:\[[^]\n]*\])?[ \t(]*(?P<versions>(?:[<>=!~]=*[ \t]*v?\d[\w.*+]*[ \t,]*)*)\)?"
    r"""(?:[ \t]*;(?P<marker>(?:[^'"\n]|'[\w.]*'|\\?"[\w.]*\\?")*))?"""
)
#: Other ways to name a release. The group is its major version.
_RELEASES = (
    r"\bapache/airflow:(?:slim-)?([123])\.",
    r"/constraints-([123])\.\d+\.\d+/",
    r"\bastrocrpublic\.azurecr\.io/runtime:([3])\.",
    r"\b(?:ap-airflow|bitnami\w*/airflow|docker-airflow):([123])\b",
    r"""\bAIRFLOW_VERSION\b[ =:"'-]+([123])\.""",
)
#: Astro Runtime's images of this name all hold Airflow 2, whatever their own number.
_ASTRO_FOR_2 = r"\bastronomer/astro-runtime:(?:[4-9]|1\d)\."


@functools.lru_cache(maxsize=64)
def pinned_in(text: str, is_toml: bool = False) -> int | None:
    """2 or 3, if the text of a requirements file, a pyproject.toml, a Dockerfile or the like admits only that one.

    >>> [pinned_in(text) for text in ("apache-airflow<3", "apache-airflow~=3.1", "apache-airflow>=2.9")]
    [2, 3, None]
    """
    if "airflow" not in text.lower() and "astro" not in text:
        return None
    lines = "\n".join(_toml_requirements(text)) if is_toml else re.sub(r"(?m)(^|\s)#.*", "", text)
    admitted = [_majors(match) for match in re.finditer(_REQUIREMENT, lines)]
    if len(only := {min(majors) for majors in admitted if len(majors) == 1}) == 1:
        return only.pop()
    if re.search(_ASTRO_FOR_2, lines):
        return 2
    return next((max(2, int(match[1])) for pattern in _RELEASES if (match := re.search(pattern, lines))), None)


@functools.lru_cache(maxsize=64)
def included_files(text: str) -> list[str]:
    """The files that a requirements file reads in turn."""
    return re.findall(r"""(?m)^[ \t]*(?:-r|-c|--requirement|--constraint)[ \t=]*["']?(?!\w+://)([^\s"']+)""", text)


def _majors(requirement: re.Match[str]) -> set[int]:
    """The major versions that a requirement admits, with Airflow 1.10 counted as 2."""
    from packaging.specifiers import SpecifierSet

    # Conda writes `airflow=2.9` for `==2.9.*`.
    versions = re.sub(r"^=(\d[\d.]*\d|\d)(?:\.\*)?", r"==\1.*", requirement["versions"].strip(" \t,"))
    try:
        if requirement["marker"] and not _applies(requirement["marker"].rstrip("\\ \t\r")):
            return set()
        allowed = SpecifierSet(versions, prereleases=True)
    except ValueError:
        return set()
    if requirement["part"]:
        return {3}
    named = [each.version.removesuffix(".*") for each in allowed]
    releases = [f"{major}.{minor}.{patch}" for major in (1, 2, 3) for minor in range(13) for patch in (0, 1, 99)]
    return {max(2, int(release.lstrip("v")[0])) for release in allowed.filter([*named, *releases])}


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
