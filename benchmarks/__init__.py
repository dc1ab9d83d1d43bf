import os

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Every contender is timed with its bytecode compiled.
