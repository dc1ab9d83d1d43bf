"""Airflow's providers and other installed libraries, and the connections that their hooks use.

An import from `airflow.providers` gives a stand-in (`proxies`), which draws and exports with nothing installed. When
its task runs, the real operator is built and run through a `Bridge` (`runtime`). Other libraries keep real Airflow's
classes, and `libraries` copies what they make into our graph. `connection` has `Connection` and `BaseHook`. Start at
`proxies.factory`.
"""
