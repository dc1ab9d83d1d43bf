"""The example DAGs that ship inside Airflow: which load here with the same tasks and edges.

`python -m tests.referee.examples` prints the share, and the reason for each of the rest.
"""

import sys
import warnings
from contextlib import contextmanager

from tests import environments, referee

FOLDERS = {3: ["example_dags", "providers/standard/example_dags"], 2: ["example_dags"]}


def compare(version):
    """The number of DAGs that Airflow loads, and why each one that differs here does, by file and DAG."""
    packages = next(environments.python(f"airflow{version}").parents[1].glob("lib/*/site-packages"))
    files = [file for folder in FOLDERS[version] for file in sorted((packages / "airflow" / folder).glob("*.py"))]
    outcomes = referee.on_airflow(files, version, run=False)
    total, different = 0, {}
    for file, there in outcomes.items():
        with _libraries_of(packages), warnings.catch_warnings(action="ignore"):
            here = referee.on_flownb(file, run=False, airflow=version)
        total += len(there["dags"])
        for dag_id, structure in there["dags"].items():
            if here["dags"].get(dag_id) != structure:
                different[file.name, dag_id] = here["error"] or f"{structure} there, {here['dags'].get(dag_id)} here"
    return total, different


@contextmanager
def _libraries_of(packages):
    """Some examples import an HTTP client. Airflow's environment lends such libraries, but not Airflow."""
    from importlib.machinery import PathFinder

    class Lender:
        def find_spec(self, name, path=None, target=None):
            return None if path or name == "airflow" else PathFinder.find_spec(name, [str(packages)])

    sys.meta_path.append(lender := Lender())
    try:
        yield
    finally:
        sys.meta_path.remove(lender)


if __name__ == "__main__":
    for version in FOLDERS:
        total, different = compare(version)
        print(f"Airflow {version}: {total - len(different)} of {total} example DAGs load the same")
        for (name, dag_id), why in different.items():
            print(f"  {name}, {dag_id}: {why}")
