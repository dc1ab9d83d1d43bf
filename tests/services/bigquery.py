"""Start bqemulator without DuckDB's spatial extension, which it would download and no test uses."""

from bqemulator.cli import main
from bqemulator.storage.engine import DuckDBEngine

DuckDBEngine._load_spatial = lambda engine: None
main()
