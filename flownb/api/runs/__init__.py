"""Starting work: whole runs, single tasks, backfills, dry runs and triggered runs. Start at `launch`."""
