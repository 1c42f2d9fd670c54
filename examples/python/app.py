"""A price service with textbook cache-aside on SQLite and Redis, for the chaos suite to test.

It has the textbook's bug. A read loads a price, a write changes it and deletes the
cached one, and only then does the read store what it loaded. That stays until the TTL.
"""

import json
import os
import re
import sqlite3
import sys
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import redis

TTL_SECONDS = 600
MAX_BODY_BYTES = 1024

database = sys.argv[1]
cache = redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=1)


def query(statement: str, *args: object) -> tuple | None:
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        return db.execute(statement, args).fetchone()


def get_price(sku: str) -> int | None:
    with suppress(redis.RedisError):
        if cached := cache.get(f"price:{sku}"):
            return int(cached)
    row = query("SELECT price FROM products WHERE sku = ?", sku)
    if row is None:
        return None
    with suppress(redis.RedisError):
        cache.set(f"price:{sku}", row[0], ex=TTL_SECONDS)  # the stale fill
    return row[0]


def set_price(sku: str, price: int) -> None:
    query("REPLACE INTO products (sku, price) VALUES (?, ?)", sku, price)
    cache.delete(f"price:{sku}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def sku(self) -> str | None:
        match = re.fullmatch(r"/products/([\w-]+)", self.path)
        return match[1] if match else None

    def do_GET(self) -> None:
        sku = self.sku()
        price = get_price(sku) if sku else None
        if price is None:
            return self.answer(404, {"error": "no such product"})
        self.answer(200, {"sku": sku, "price": price})

    def do_PUT(self) -> None:
        sku, price = self.sku(), self.price_in_body()
        if sku is None or price is None:
            self.close_connection = True  # some of the body may be unread
            return self.answer(400, {"error": 'PUT /products/SKU takes {"price": 123}'})
        try:
            set_price(sku, price)
        except redis.RedisError:
            return self.answer(503, {"error": "the price is saved, but the old one may still be cached"})
        self.answer(200, {"sku": sku, "price": price})

    def price_in_body(self) -> int | None:
        with suppress(ValueError, TypeError, KeyError):
            length = int(self.headers["Content-Length"])
            if 0 < length <= MAX_BODY_BYTES:
                return int(json.loads(self.rfile.read(length))["price"])
        return None

    def answer(self, status: int, content: dict) -> None:
        body = json.dumps(content).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    query("CREATE TABLE IF NOT EXISTS products (sku TEXT PRIMARY KEY, price INTEGER NOT NULL)")
    Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
