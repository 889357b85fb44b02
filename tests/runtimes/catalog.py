"""A service that keeps every page that it has rendered: catalog.py SECONDS_BETWEEN_REQUESTS."""

import sys
import time

cache: dict[int, bytes] = {}


def load_products() -> list[bytes]:
    return [b"product " * size for size in [500] * 6500]


def render_page(request: int) -> bytes:
    return b"<td>%07d</td>" % request * 32768  # pages


def handle(request: int) -> None:
    cache[request] = render_page(request)


def serve(pause: float) -> None:
    for request in range(1_000_000):
        handle(request)
        time.sleep(pause)


if __name__ == "__main__":
    products = load_products()
    serve(float(sys.argv[1]))
