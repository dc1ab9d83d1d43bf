"""Works out what each task cell takes from the others, and refuses one that would not mean what its cell does.

`wiring.wire` does that for a file, and a `wiring.Linker` keeps it right as a kernel's cells are edited.
Start at `wiring`.
"""
