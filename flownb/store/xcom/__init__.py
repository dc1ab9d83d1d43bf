"""XCom values as stored text, accepting and changing what Airflow does.

`codec.Codec` is the way in. `encoding` and `decoding` are its two halves, and `frames` keeps DataFrames as Arrow files.
"""
