"""SQLite and payload files."""
