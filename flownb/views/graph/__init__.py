"""Laying out and drawing a DAG. Start at `scene`."""
