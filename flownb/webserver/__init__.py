"""The dashboard: its pages, its users, and the server or notebook output that shows it. It runs no DAG code.

The browser sends the place that it shows, and perhaps an action. `Dashboard.answer` checks what the `Visitor` may do,
acts, and returns the next place with its HTML. `dags` and `admin` draw the pages from the store, with
the notebook's graph, charts, inspector and Run form. `server` serves it behind a login, and `notebook` shows it as a
cell's output. Start at `dashboard`.
"""
