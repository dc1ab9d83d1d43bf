from pathlib import Path

import pytest

from flownb import DAG, cli, task
from flownb.model.errors import FlownbError
from flownb.providers.storage.path import ObjectStoragePath

LAKE = ObjectStoragePath("s3://aws@lake/raw/")


def test_its_name_is_taken_apart_as_on_airflow():
    path = LAKE / "2025" / "orders.csv.gz"
    assert str(path) == "s3://aws@lake/raw/2025/orders.csv.gz"
    assert (path.bucket, path.key, path.conn_id, path.path) == (
        "lake",
        "raw/2025/orders.csv.gz",
        "aws",
        f"lake/{path.key}",
    )
    assert (path.name, path.stem, path.suffixes) == ("orders.csv.gz", "orders.csv", [".csv", ".gz"])
    assert path.parent.parent == LAKE == ObjectStoragePath("s3://lake/raw", conn_id="aws")
    assert str(path.parents[-1]) == "s3://aws@lake/"


def test_local_files_are_written_listed_copied_and_removed(tmp_path):
    base = ObjectStoragePath(f"file://{tmp_path}/data")
    (base / "a").mkdir(parents=True)
    (base / "a" / "one.txt").write_text("1")
    (base / "a").copy(base / "b", recursive=True)
    (base / "b" / "one.txt").rename(base / "b" / "two.txt")
    assert [str(path.relative_to(base)) for path in base.rglob("*.txt")] == ["a/one.txt", "b/two.txt"]
    assert list(base.iterdir()) == [base / "a", base / "b"]
    assert ((base / "b/two.txt").read_bytes(), (base / "b/two.txt").stat().st_size) == (b"1", 1)
    (base / "a/one.txt").unlink()
    with pytest.raises(FileNotFoundError):
        (base / "a/one.txt").read_text()


def test_a_folder_is_walked_and_takes_files_in(tmp_path):
    base = ObjectStoragePath(f"file://{tmp_path}/data")
    (base / "a").mkdir(parents=True)
    (base / "one.txt").write_text("1")
    with pytest.raises(NotADirectoryError):
        (base / "one.txt").move_into(base / "missing")
    (base / "one.txt").copy_into(base / "a")
    assert list(base.walk()) == [(base, ["a"], ["one.txt"]), (base / "a", [], ["one.txt"])]


def test_a_file_is_not_moved_onto_itself_by_another_name(tmp_path):
    (path := ObjectStoragePath(f"file://{tmp_path}/one.txt")).write_text("1")
    with pytest.raises(OSError, match="onto itself"):
        path.move_into(tmp_path)
    assert path.read_text() == "1"


def lake_dag():
    @task
    def write(path):
        path.write_text("rows")
        return path

    @task
    def read(path):
        return [path.read_text(), *map(str, path.parent.iterdir())]

    with DAG("d") as dag:
        read(write(LAKE / "{{ ds }}" / "orders.csv"))
    return dag


def test_storage_redirects_it_and_makes_the_run_a_rehearsal():
    run = lake_dag().run("2025-03-10", storage={"s3://lake": "./all", "s3a://lake/raw/": "./raw"})
    assert run.output("read") == ["rows", "s3://aws@lake/raw/2025-03-10/orders.csv"]
    assert run.output("write") == LAKE / "2025-03-10/orders.csv"
    assert Path("raw/2025-03-10/orders.csv").read_text() == "rows"
    assert run.is_rehearsal


def test_a_bucket_that_is_not_redirected_needs_its_connection():
    run = lake_dag().run(storage={"s3://lak": "./lake"})
    assert "The conn_id `aws` isn't defined" in run.get_task_instance("write").error
    with pytest.raises(FlownbError, match="'lake' is none"):
        lake_dag().run(storage={"lake": "./lake"})


def test_the_command_line_redirects_too():
    Path("d.py").write_text(
        "from airflow.sdk import DAG, ObjectStoragePath, task\n"
        "with DAG('d'): task(lambda: ObjectStoragePath('gs://lake/a').write_text('1'), task_id='t')()"
    )
    assert cli.main(["run", "d.py", "--storage", "gs://lake=lake"]) == 0
    assert Path("lake/a").read_text() == "1"
