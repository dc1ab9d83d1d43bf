"""Files share a process while they load, and none may be able to tell."""

import os

import pytest

from flownb.store import scheduling

pytestmark = pytest.mark.slow

READER = """
import helper
seen = os.environ.get("REGION"), helper.SEEN, hasattr(json, "patched"), os.getpid()
dag = DAG("{name}", description=" ".join(map(str, seen)))
helper.SEEN.append("{name}")
"""


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """The files then load in order, in one batch."""
    monkeypatch.setattr(os, "cpu_count", lambda: 1)


def test_no_file_sees_what_another_changed(sim):
    (sim.folder.parent / "pyproject.toml").touch()
    sim.folder.mkdir()
    (sim.folder / "helper.py").write_text("SEEN = []")
    changes = {"c": "os.environ['REGION'] = 'eu'", "e": "json.patched = True", "g": "os._exit(3)", "i": "1 / 0"}
    for name in "abcdefghij":
        sim.write(f"{name}.py", changes.get(name) or READER.format(name=name))
    sim.start(unpause=())
    sim.settle()
    entries = sim.scheduler.folder.entries
    seen = {name: entry.summary["description"].rsplit(" ", 1) for name, entry in entries.items()}
    assert {name: state for name, (state, _) in seen.items()} == dict.fromkeys("abdfhj", "None [] False")
    assert seen["a"][1] == seen["b"][1]
    assert sorted(map(os.path.basename, scheduling.import_errors(sim.store))) == ["g.py", "i.py"]
    (sim.folder / "helper.py").write_text("SEEN = [0]")
    sim.settle()
    assert all("[0]" in entry.summary["description"] for entry in entries.values())


def test_a_slow_file_does_not_hold_up_those_behind_it(sim):
    sim.write("a.py", "wait_for('b has loaded'); dag = DAG('a')")
    sim.write("b.py", "append('b has loaded', ''); dag = DAG('b')")
    sim.start(unpause=())
    sim.settle()
    assert sim.scheduler.folder.entries.keys() == {"a", "b"}
