"""A stored file is private, and is never used once it is damaged."""

import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from flownb import DAG, FlownbError, task
from flownb.store import files

ROWS = 20_000
VALUES = {"arrow": lambda: pd.DataFrame({"a": np.full(ROWS, 2.0)}), "json": lambda: {"a": [2.0] * ROWS}}


def zero(path, start, count):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(count))


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 100),
    "zeroed": lambda path: zero(path, 0, path.stat().st_size),
    "one block": lambda path: zero(path, 8192, 4096),
}


def summing(kind):
    with DAG("d") as dag:
        task(lambda table: sum(table["a"]), task_id="add")(task(VALUES[kind], task_id="make")())
    return dag


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", VALUES)
def test_a_damaged_result_is_stale_and_its_task_runs_again(kind, damage, home):
    dag = summing(kind)

    def spoil():
        for path in (home / "files").iterdir():
            DAMAGE[damage](path) if path.stat().st_size > 10_000 else None

    run = dag.run()
    spoil()
    assert "the file that holds its output is" in dag.stale_tasks()["make"]
    with pytest.raises(FlownbError, match=r"A stored result is (missing|damaged)"):
        run.output("make")
    assert dag.test_task("add", upstream=True).output == 2 * ROWS
    spoil()
    assert dag.run(changed=True).output("add") == 2 * ROWS
    assert run.clear("add").resume().output("add") == 2 * ROWS
    assert run.notes == ["Ran again, because a stored file was missing or damaged: make."]


def test_damage_that_left_the_file_s_time_alone_is_found_by_a_new_process(home, monkeypatch):
    dag = summing("arrow")
    dag.run()
    monkeypatch.setattr(files, "_whole", {})
    monkeypatch.setattr(files, "_version", lambda status: ())
    DAMAGE["one block"](next((home / "files").iterdir()))
    assert "make" in dag.stale_tasks()


def test_a_lost_log_says_so_and_the_task_can_write_on(home):
    with DAG("d") as dag:
        task(lambda ti: print("x" * 20_000) or 1 // (ti.try_number - 1), task_id="talk")()
    run = dag.run()
    next((home / "files").iterdir()).unlink()
    assert "missing" in run.log("talk")
    assert run.resume().state == "success"


def modes(home):
    made = [path for path in home.rglob("*") if path.name != ".gitignore"]
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in made}


@pytest.mark.parametrize(("folder", "file", "inner"), [(0o755, 0o600, 0o700), (0o775, 0o660, 0o770)])
def test_files_are_private_unless_the_folder_is_group_writable(home, folder, file, inner):
    home.mkdir()
    home.chmod(folder)
    summing("arrow").run(), summing("json").run()
    with DAG("talk") as dag:
        task(lambda: print("x" * 20_000), task_id="talk", max_active_tis_per_dag=1)()
    dag.run()
    assert modes(home) == {(False, file), (True, inner)}


@pytest.mark.parametrize("kind", VALUES)
def test_a_run_with_a_damaged_file_can_still_be_shown(kind, home):
    run = summing(kind).run()
    next((home / "files").iterdir()).unlink()
    assert [type(value) for value in run.xcoms.value] == [files.DamagedFile, float]


@pytest.mark.parametrize("cleared", ["each", "last"])
def test_resuming_past_a_damaged_list_that_was_mapped_over(cleared, home):
    with DAG("d") as dag:
        items = task(lambda: ["x" * 40_000, "y" * 50_000], task_id="make")()
        task(lambda sizes: sum(sizes), task_id="last")(task(lambda item: len(item), task_id="each").expand(item=items))
    run = dag.run()
    next((home / "files").iterdir()).unlink()
    assert run.clear(cleared).resume().output("last") == 90_000
