"""XCom values as stored text and files. Start at `codec`."""
