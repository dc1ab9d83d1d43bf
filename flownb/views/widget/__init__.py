"""The live graph widget. Start at `widget`."""
