"""Redshift as a proxy in front of PostgreSQL. Usage: redshift PORT FOLDER POSTGRES_PORT S3_URL.

It drops the start-up parameters that only Redshift knows, and carries out `COPY … FROM 's3://…' … JSON 'auto'` with the
statement's own keys. All other SQL is PostgreSQL's. `FOLDER/statements.jsonl` lists each COPY as it was sent.
"""

import asyncio
import json
import re
import struct
import sys
from contextlib import closing, suppress
from pathlib import Path

import boto3

PORT, FOLDER, POSTGRES_PORT, S3_URL = int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
_COPY = re.compile(
    r"\s*COPY\s+(?P<table>[\w.]+)\s+FROM\s+'s3://(?P<bucket>[^/]+)/(?P<prefix>[^']*)'\s+CREDENTIALS\s+"
    r"'aws_access_key_id=(?P<key>[^;']+);aws_secret_access_key=(?P<secret>[^;']+)'\s+(FORMAT\s+AS\s+)?JSON\s+'auto'\s*;?\s*",
    re.IGNORECASE,
)


def for_postgres(statement):
    if not (copy := _COPY.fullmatch(statement)):
        return statement
    with open(FOLDER / "statements.jsonl", "a") as file:
        print(json.dumps(statement), file=file)
    keys = {"aws_access_key_id": copy["key"], "aws_secret_access_key": copy["secret"]}
    bucket = boto3.resource("s3", "us-east-1", endpoint_url=S3_URL, **keys).Bucket(copy["bucket"])
    files = [each.get()["Body"].read() for each in bucket.objects.filter(Prefix=copy["prefix"])]
    if not files:
        return "DO $$ BEGIN RAISE 'The specified S3 prefix does not exist'; END $$"
    rows = json.dumps([json.loads(line) for file in files for line in file.splitlines()]).replace("'", "''")
    return f"INSERT INTO {copy['table']} SELECT * FROM json_populate_recordset(NULL::{copy['table']}, '{rows}')"


async def read_body(reader):
    return await reader.readexactly(struct.unpack("!I", await reader.readexactly(4))[0] - 4)


def framed(body):
    return struct.pack("!I", len(body) + 4) + body


async def pass_requests(client, server):
    start = await read_body(client)
    words = start[4:].split(b"\0")
    kept = [pair for pair in zip(words[::2], words[1::2], strict=False) if pair[0] in (b"user", b"database")]
    server.write(framed(start[:4] + b"".join(b"%s\0%s\0" % pair for pair in kept) + b"\0"))
    while kind := await client.read(1):
        body = await read_body(client)
        if kind == b"P":  # Parse: a name, the statement, and its parameters' types.
            name, statement, types = body.split(b"\0", 2)
            body = b"\0".join([name, for_postgres(statement.decode()).encode(), types])
        server.write(kind + framed(body))


async def pass_replies(server, client):
    while kind := await server.read(1):
        body = await read_body(server)
        if kind == b"R" and body.endswith(b"SCRAM-SHA-256\0\0"):
            body = body[:-1]  # Redshift's driver would take the end of this list for one more way to log in.
        elif kind == b"S" and body.startswith(b"server_version\0"):
            body = b"server_version\0" + b"8.0.2\0"
        client.write(kind + framed(body))
    client.close()


async def serve(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", POSTGRES_PORT)
    replies = asyncio.create_task(pass_replies(from_server, to_client))
    with closing(to_server), suppress(asyncio.IncompleteReadError):
        await pass_requests(from_client, to_server)
    await replies


async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", PORT)).serve_forever()


asyncio.run(main())
