"""Airflow's `ObjectStoragePath`, on fsspec.

`name` takes a path apart. `filesystems` finds where it really is: in the store that its connection leads to, or
wherever the run's `storage=` redirects it. Start at `path`, which reads and writes.
"""
