"""A run before the start date."""

from words import *

with quick_dag("future_start", start_date=datetime(2026, 1, 1)):
    step("a")
