"""Airflow's `DagBag`, with which a project's tests load its DAG files."""

from __future__ import annotations

import os
import time
import warnings
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from flownb.compat.loader import discovery
from flownb.compat.loader.load import dag_files, load
from flownb.model import scope, strictness
from flownb.model.errors import FlownbError, Unsupported
from flownb.operators.configuration import conf

if TYPE_CHECKING:
    from flownb.api.dag import DAG

AnyPath = str | os.PathLike[str]


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str
    warning_num: int


class DagBag:
    """The DAGs of a folder or a file. A file that Airflow would not load is in `import_errors`, even if flownb would.

    >>> bag = DagBag("dags", include_examples=False)
    >>> bag.import_errors
    {}
    """

    def __init__(
        self,
        dag_folder: AnyPath | None = None,
        include_examples: bool = False,
        safe_mode: bool = True,
        read_dags_from_db: bool = False,
        load_op_links: bool = True,
        collect_dags: bool = True,
        known_pools: set[str] | None = None,
        bundle_path: AnyPath | None = None,
        bundle_name: str | None = None,
    ) -> None:
        if include_examples or read_dags_from_db:
            argument = "include_examples" if include_examples else "read_dags_from_db"
            raise Unsupported(f"flownb's DagBag reads only your own files. Give {argument}=False.")
        self.dag_folder = dag_folder or _configured_folder()
        self.known_pools, self.bundle_path, self.bundle_name = known_pools, bundle_path, bundle_name
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.captured_warnings: dict[str, tuple[str, ...]] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        if collect_dags:
            self.collect_dags(self.dag_folder, safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: Any = None) -> DAG | None:
        return self.dags.get(dag_id)

    def collect_dags(
        self,
        dag_folder: AnyPath | None = None,
        only_if_updated: bool = True,
        include_examples: bool = False,
        safe_mode: bool = True,
    ) -> None:
        """As on Airflow, a folder that is not there holds no DAGs."""
        folder = os.path.abspath(os.path.expanduser(dag_folder or self.dag_folder))
        if not os.path.isdir(folder):
            paths = [folder]
        else:
            paths = dag_files(folder) if safe_mode else list(discovery.candidates(folder, folder, lambda path: False))
        for path in paths:
            self.process_file(path)

    def process_file(self, filepath: AnyPath, only_if_updated: bool = True, safe_mode: bool = True) -> list[DAG]:
        """Load one file, and return its DAGs."""
        path, began = os.path.abspath(filepath), time.perf_counter()
        if not (path.endswith(".py") and os.path.isfile(path)):
            return []
        self.import_errors.pop(path, None)
        found: list[DAG] = []
        with warnings.catch_warnings(record=True) as caught, scope.holding(strictness.objector, _refuse):
            try:
                for dag in load(path).values():
                    self.bag_dag(dag)
                    found.append(dag)
            except FlownbError as error:
                self.import_errors[path] = str(error)
        _mark_subdags(found)
        if caught:
            self.captured_warnings[path] = tuple(f"{each.category.__name__}: {each.message}" for each in caught)
        took, tasks = timedelta(seconds=time.perf_counter() - began), sum(len(dag.task_dict) for dag in found)
        name = path.removeprefix(os.path.abspath(self.dag_folder))
        self.dagbag_stats.append(
            FileLoadStat(name, took, len(found), tasks, str([d.dag_id for d in found]), len(caught))
        )
        return found

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        other = self.dags.get(dag.dag_id)
        if other and other.fileloc != dag.fileloc:
            raise FlownbError(
                f"AirflowDagDuplicatedIdException: {dag.fileloc} has the DAG id {dag.dag_id}, as {other.fileloc} does."
            )
        self.dags[dag.dag_id] = dag


def _mark_subdags(dags: list[DAG]) -> None:
    """Airflow 2's DagBag says of each DAG whether it is inside another."""
    parents = {vars(task)["subdag"]: dag for dag in dags for task in dag.tasks if task.task_type == "SubDagOperator"}
    for dag in (each for each in dags if each.dialect.database_models):
        vars(dag).update(is_subdag=dag in parents, parent_dag=parents.get(dag))


def _configured_folder() -> str:
    home = os.environ.get("AIRFLOW_HOME")
    return os.environ.get("AIRFLOW__CORE__DAGS_FOLDER") or (f"{home}/dags" if home else conf.get("core", "dags_folder"))


def _refuse(problem: str) -> NoReturn:
    raise FlownbError(f"Airflow would not load this: {problem}")
