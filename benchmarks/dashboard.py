"""What the dashboard costs: the grid of 200, ten open pages, and memory. Linux only.

python -m benchmarks.dashboard [--seconds 20] [--printers 200] [--only grid|pages|flat-out]

Each printer is a stand-in for Moonraker, and a camera that serves drawn 720p JPEGs. The grid is loaded in Chromium.
The ten pages are clients that make the Live page's requests at its pace, since browsers run on other machines.
"""

import argparse
import contextlib
import itertools
import socketserver
import statistics
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.farm import printing, usage
from edgeinfer.bench import scene
from tests.support.browser import DESKTOP, chromium
from tests.support.dashboard import Client
from tests.support.process import Running
from tests.support.servers import http_server

PAGES, ROUNDS, PAGE_ASKS_EVERY = 10, 4, 2.0
IN_SIGHT = """() => [...document.querySelectorAll(".tile img")].slice(0, 8).every((image) => image.naturalWidth)"""


@contextlib.contextmanager
def farm(printers, interval, dashboard=True):
    jpegs = [scene.jpeg(seed) for seed in range(3)]
    cameras = {str(at): itertools.cycle(jpegs) for at in range(printers)}

    def answer(request):
        _, name, what, *_ = request.path.split("/")
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        request.reply(next(cameras[name]) if what == "camera" else printing())

    with tempfile.TemporaryDirectory() as folder, http_server(answer, keep_alive=True) as url:
        lines = [f'data = "{folder}"', f"defaults.interval = {interval}"]
        lines += [f'watch.{at} = {{source = "{url}/{at}/camera", moonraker = "{url}/{at}"}}' for at in cameras]
        (path := Path(folder, "farm.toml")).write_text("\n".join(lines))
        options = ["--dashboard", "--listen", "127.0.0.1:0"] * dashboard
        with Running("watch", "--config", path, "--json", *options) as running:
            try:
                while len({one["name"] for one in running.named("frame")}) < printers:
                    assert running.process.poll() is None
                    time.sleep(1)
                yield running, running.wait("serving")["url"] if dashboard else None
            finally:
                running.process.kill()


@contextlib.contextmanager
def open_pages(url):
    closed, shown = threading.Event(), []

    def page(delay):
        client, stamp = Client(url), None
        client.name, client.enter = "0", lambda *_: None
        while not closed.wait(delay):
            if stamp != (stamp := client.get("live")["cameras"][0]["stamp"]):
                shown.append(len(client.get("picture", stamp=stamp)))
            delay = PAGE_ASKS_EVERY

    threads = [threading.Thread(target=page, args=(PAGE_ASKS_EVERY * at / PAGES,)) for at in range(PAGES)]
    for thread in threads:
        thread.start()
    yield
    closed.set()
    for thread in threads:
        thread.join()
    assert len(shown) >= PAGES


def rate_and_load(running, seconds):
    """Frames a second, between the first and the last that come in that time; and the share of a core."""
    before, seen = usage(running.process.pid)[0], len(running.events)
    time.sleep(seconds)
    times = [event["seconds"] for event in running.events[seen:] if event["event"] == "frame"]
    return (len(times) - 1) / (times[-1] - times[0]), (usage(running.process.pid)[0] - before) / seconds


def pages(interval, seconds):
    with farm(1, interval) as (running, url):
        time.sleep(5)
        without, with_pages = [], []
        for _ in range(ROUNDS):
            without.append(rate_and_load(running, seconds))
            with open_pages(url):
                with_pages.append(rate_and_load(running, seconds))
        megabytes = usage(running.process.pid)[1]
    (alone, idle), (shared, busy) = (map(statistics.fmean, zip(*one, strict=True)) for one in (without, with_pages))
    print(
        f"a frame every {interval:g} s: {alone:.2f} frames a second, and {shared:.2f} with {PAGES} pages open "
        f"({1 - shared / alone:.1%} fewer); {idle:.1%} of a core, and {busy:.1%}",
        flush=True,
    )
    return megabytes


def memory(with_dashboard, seconds):
    with farm(1, 2, dashboard=False) as (running, _):
        time.sleep(5 + 2 * ROUNDS * seconds)  # as old as the other: a watch grows until it has had a few second looks
        without = usage(running.process.pid)[1]
    print(f"resident: {without:.1f} MB without the dashboard, and {with_dashboard - without:.1f} MB more with it")


def grid(printers):
    with farm(printers, 2) as (_, url), chromium() as browser:
        tiles, pictures = [], []
        for _ in range(5):
            with browser.new_context(viewport=DESKTOP) as context:  # with an empty cache
                page, started = context.new_page(), time.monotonic()
                page.goto(url, wait_until="commit")
                page.locator(".tile").nth(printers - 1).wait_for(state="attached")
                tiles.append(time.monotonic() - started)
                while not page.evaluate(IN_SIGHT):
                    time.sleep(0.02)
                pictures.append(time.monotonic() - started)
    print(
        f"the grid of {printers}, all printing: every tile after {statistics.median(tiles):.2f} s (at worst "
        f"{max(tiles):.2f}), and the first 8 pictures after {statistics.median(pictures):.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--printers", type=int, default=200)
    parser.add_argument("--only", choices=("grid", "pages", "flat-out"))
    args = parser.parse_args()
    socketserver.BaseServer.handle_error = lambda *_: None  # a farm that is killed resets its connections
    if args.only in (None, "grid"):
        grid(args.printers)
    if args.only in (None, "pages"):
        memory(pages(2, args.seconds), args.seconds)
    if args.only in (None, "flat-out"):
        pages(0, args.seconds)
