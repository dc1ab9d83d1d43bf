"""`python -m flownb`."""

from flownb.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
