"""The command table that the magic and the CLI share."""
