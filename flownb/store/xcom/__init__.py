"""XCom values as stored text, accepting and changing what Airflow does.

Start at `codec.Codec`. `encoding` and `decoding` are its two halves, and `frames` keeps DataFrames as Arrow files.
"""
