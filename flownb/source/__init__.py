"""Source analysis without IPython."""
