"""Whatever is typed, each of our parsers gives a result or one of our errors, never a crash."""

import random
from contextlib import suppress
from datetime import UTC

import pytest

from flownb import FlownbError
from flownb.commands import table
from flownb.model.timetables.choose import timetable_for
from flownb.secrets import connection_uri
from flownb.source import magic_lines
from flownb.source.task_cells import sql

ODD = [
    "",
    " ",
    "'",
    '"',
    "\\",
    "=",
    ",",
    "-",
    "--",
    "#",
    "é",
    "\0",
    "0",
    "-1",
    "1e999",
    "9" * 30,
    "nan",
    "{",
    "[]",
    "{}",
]
LINE = [
    *ODD,
    "x",
    "a.b",
    "class",
    "5m",
    "@daily",
    "2025-01-01",
    "0001-01-01",
    "9999-12-31",
    "Asia/Tokyo",
    "../x",
    "n=1",
]


def options_of(parser):
    return [option for option in parser._option_string_actions if option not in ("-h", "--help")]


PARSERS = {
    "%%dag": (magic_lines.parse_dag, LINE + options_of(magic_lines.dag_parser()), " "),
    "%%task": (magic_lines.parse_task, LINE + options_of(magic_lines.task_parser()), " "),
    "command": (
        lambda line: table.parse(["run", *line.split(" ")]),
        LINE + options_of(table.parser_for(table.commands()["run"], False)),
        " ",
    ),
    "cron": (
        lambda text: timetable_for(text, UTC, False),
        [*ODD[:12], *"* * * * * * 1 7 31 */0 */5 5-1 L 1W 1#6 mon feb ? @daily H".split()],  # noqa: SIM905
        " ",
    ),
    "connection": (
        lambda text: connection_uri.parse("c", text),
        [*ODD, "postgres", "://", ":", "@", "/", "?", "&", "%", "[", '{"port":', '{"extra":', "}", "__extra__="],
        "",
    ),
    "SQL cell": (
        lambda text: compile(sql.python_for("rows", "db", text), "cell", "exec"),
        [*ODD, "select ", "{{", "}}", "{%", "%}", "ds", ":name", "::", ";", "/*", "*/", "\n", "$$", "%s", '"""'],
        "",
    ),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_never_crashes(name):
    parse, pieces, glue = PARSERS[name]
    chance = random.Random(0)
    for _ in range(1500):
        text = glue.join(chance.choices(pieces, k=chance.randint(1, 6)))
        try:
            with suppress(FlownbError):
                parse(text)
        except Exception as error:
            pytest.fail(f"{text!r} raised {error!r}")
