"""`dag.check()`."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from flownb.checks.findings import Findings
    from flownb.model.workflow import Workflow


class Checking:
    def check(self) -> Findings:
        """What works here and would bite on Airflow, as a list that is empty when all is well. No task runs.

        It looks for reads and network calls outside tasks, a start date that moves, passwords in the code, tasks that
        share a global or a local file, a catchup of hundreds of runs, and XComs of the last run that are too big.

        >>> sales.check()
        - cell [3], line 2: `pd.read_csv(…)` reads data outside any task, so Airflow would repeat it ...
        """
        from flownb.checks.check import check

        return check(cast("Workflow", self))
