"""How long a failed task waits for its next try."""

from __future__ import annotations

import math
import random

from flownb.model.tasks.operator import BaseOperator

_LONGEST = 24 * 60 * 60


def delay(task: BaseOperator, failed_try: int) -> float:
    """In seconds. A backoff (True means doubling) adds up to as much again at random, as Airflow's does."""
    seconds = task.retry_delay.total_seconds()
    factor = 2.0 if task.retry_exponential_backoff is True else float(task.retry_exponential_backoff)
    if factor in (0, 1):
        return seconds
    least = max(1, math.ceil(min(seconds * factor ** min(failed_try - 1, 64), _LONGEST)))
    most = task.max_retry_delay.total_seconds() if task.max_retry_delay else _LONGEST
    return min(least + random.randrange(least), most, _LONGEST)
