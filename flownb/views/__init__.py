"""DataFrames, pictures and widgets."""
