"""A DAG's graph in a notebook, kept up to date as cells and runs change it.

A `ViewModel` holds what one view shows. `GraphView` is the widget, made of a `Canvas`, a `Toolbar`, `Charts` and
a `SidePanel`. `StaticView` is the picture that stands in for it. `live` passes the engine's events to both.
Start at `widget`.
"""
