"""A required param that is not given."""

from words import *

with quick_dag("required", params={"r": Param(type="integer")}):
    show("a", "{{ params.r }}")
