"""Times each route, from the change of address to the frame in which nothing loads. The median of three."""

import os
import shutil
import statistics
import sys

from conftest import FLAGS, Console
from playwright.sync_api import sync_playwright

VISIT = """async hash => {
    const began = performance.now();
    await new Promise(done => {
        addEventListener("hashchange", done, {once: true});
        location.hash = hash;
    });
    do await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    while (document.querySelector(".loading"));
    return performance.now() - began;
}"""


def visit(console: Console, route: str) -> float:
    console.go("schedules")
    return console.page.evaluate(VISIT, f"#/{route}")


def main(url: str, *routes: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        console = Console(browser.new_context(viewport={"width": 1280, "height": 900}), url)
        console.open("schedules", os.environ["STEPWELL_TOKEN"])
        for route in routes:
            print(statistics.median(visit(console, route) for _ in range(3)))
        assert console.faults == [], console.faults


if __name__ == "__main__":
    main(*sys.argv[1:])
