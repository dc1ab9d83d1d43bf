"""The times of a run or of a task instance."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from flownb.engine.task.accessors import instant
from flownb.model.records import RunRecord, TaskRecord


class Timed:
    if TYPE_CHECKING:

        @property
        def record(self) -> RunRecord | TaskRecord: ...

    @property
    def start_date(self) -> datetime | None:
        return instant(self.record.start)

    @property
    def end_date(self) -> datetime | None:
        return instant(self.record.end)

    @property
    def duration(self) -> timedelta | None:
        start, end = self.start_date, self.end_date
        return end - start if start and end else None
