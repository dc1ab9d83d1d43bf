"""A small HTTP API: made-up orders to fetch, and a record of what is posted to it. Usage: web.py PORT FOLDER."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

SALES_CSV = """product_id,customer_name,amount
 p-001 ,Customer One,12.50
P_002,Customer Two,7.25
p-003#,Customer Three,30.00
"""


def orders(day):
    """Three orders a day. On the 13th of a month, one has a negative amount."""
    amounts = [12.5, 7.25, -30.0 if day.endswith("-13") else 30.0]
    return [{"order_id": number, "day": day, "amount": amount} for number, amount in enumerate(amounts, 1)]


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/orders":
            self.reply(200, json.dumps(orders(parse_qs(url.query)["day"][0])))
        elif url.path.startswith("/sales/"):
            self.reply(200, SALES_CSV)
        elif url.path == "/whoami":
            self.reply(200, self.headers.get("Authorization", ""))
        else:
            self.reply(404, "no such page")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with open(Path(sys.argv[2], "posts.jsonl"), "a") as posts:
            print(json.dumps({"path": self.path, "body": body}), file=posts)
        self.reply(200, "ok")

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Api).serve_forever()
