"""A store on a network disk. The disk here is local, and only the table of mounts says otherwise."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from flownb import DAG, FlownbError
from flownb.store import cleaning
from flownb.store.database import open_store
from flownb.store.sqlite import connection, disks
from flownb.store.sqlite.disks import Mount
from tests.outcomes import echo

RUNS = """
import sys
from flownb import DAG, task
from flownb.store.sqlite import disks
disks.mounts = lambda: [disks.Mount("/", sys.argv[1], "rw")]
with DAG("d") as dag:
    task(lambda: 1, task_id="one")()
assert all(dag.run().state == "success" for _ in range(5))
"""


@pytest.fixture
def mount(monkeypatch, tmp_path):
    def mount(kind, options="rw"):
        # The last has a longer name that the store's path begins with, but is not a folder around it.
        table = [Mount("/", "ext4", "rw"), Mount(str(tmp_path), "autofs", "rw"), Mount(str(tmp_path), kind, options)]
        monkeypatch.setattr(disks, "mounts", lambda: [*table, Mount(f"{tmp_path}/ho", "ext4", "rw")])

    return mount


def run_once():
    with DAG("d") as dag:
        echo(1)
    assert dag.run().state == "success"
    return dag


@pytest.mark.parametrize(
    ("kind", "journal"),
    [("xfs", "wal"), ("nfs4", "delete"), ("cifs", "delete"), ("fuse.glusterfs", "delete"), ("unheard-of", "delete")],
)
def test_only_a_local_disk_has_a_write_ahead_log(mount, kind, journal):
    mount(kind, "rw,local_lock=none")
    run_once()
    assert open_store().sql("PRAGMA journal_mode") == [(journal,)]
    assert open_store().sql("PRAGMA auto_vacuum") == [(2,)]


@pytest.mark.parametrize(
    ("kind", "options"),
    [("nfs", "rw,nolock"), ("nfs4", "local_lock=posix"), ("cifs", "nobrl"), ("fuse.sshfs", "rw"), ("fuse", "rw")],
)
def test_a_disk_whose_locks_stay_on_one_machine_is_refused_with_the_way_out(mount, kind, options, home, monkeypatch):
    mount(kind, options)
    with pytest.raises(FlownbError, match=rf"\({kind}.*FLOWNB_HOME.*FLOWNB_SINGLE_MACHINE"):
        run_once()
    assert not (home / "flownb.db").exists()
    monkeypatch.setenv("FLOWNB_SINGLE_MACHINE", "true")
    run_once()


def test_a_link_to_a_network_disk_is_followed(mount, tmp_path, tmp_path_factory):
    mount("nfs4")
    link = tmp_path_factory.mktemp("local") / "link"
    link.symlink_to(tmp_path)
    assert disks.is_shared(link / "home")
    assert not disks.is_shared(link.parent)


def test_processes_share_a_store_that_came_with_a_write_ahead_log(mount, home):
    subprocess.run([sys.executable, "-c", RUNS, "ext4"], check=True)
    others = [subprocess.Popen([sys.executable, "-c", RUNS, "nfs4"]) for _ in range(3)]
    assert [other.wait() for other in others] == [0, 0, 0]
    mount("nfs4")
    assert len(run_once().runs) == 21
    assert not list(home.glob("flownb.db-*"))
    cleaning.prune(open_store(), older_than=None, keep=1, dag_id=None, dry_run=False)
    assert len(open_store().runs()) == 1
    assert open_store().sql("PRAGMA integrity_check") == [("ok",)]


def test_a_write_ahead_log_that_another_program_has_open_is_not_joined(mount, home, monkeypatch):
    subprocess.run([sys.executable, "-c", RUNS, "ext4"], check=True)
    mount("nfs4")
    monkeypatch.setattr(connection, "_BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(home / "flownb.db")) as other:
        other.execute("SELECT * FROM runs").fetchall()
        with pytest.raises(FlownbError, match="Another program"):
            run_once()
    assert len(run_once().runs) == 6


def test_this_machines_mounts_are_read():
    assert "/" in [mount.folder for mount in disks.mounts()]
