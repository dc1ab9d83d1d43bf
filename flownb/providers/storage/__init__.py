"""Airflow's `ObjectStoragePath`, on fsspec.

Start at `path`. `filesystems` finds where a path really is: in the store that its connection leads to, or wherever the
run's `storage=` redirects it.
"""
