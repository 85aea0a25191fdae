import itertools
import shutil
from contextlib import closing

import pytest
from console_site import PATIENCE, Shop, Site, Tenant
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # One name leads to loopback, as after a rebinding, and no other leads anywhere.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NUMBERS = itertools.count()

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="session")
def shop():
    with Shop() as shop:
        yield shop
        shop.shutdown()


@pytest.fixture(scope="session")
def site(tmp_path_factory, shop):
    """Its policy allows the shop's /open and /lost, so a grant of any other path needs approval."""
    rules = ", ".join(
        f'{{ url = "{shop.url}/{path}", methods = ["GET", "POST"] }}' for path in ["open", "lost"]
    )
    with closing(Site(tmp_path_factory.mktemp("console") / "home", f"allow.http = [{rules}]")) as site:
        site.add_guest("probe")
        site.add_guest("typed")
        yield site


@pytest.fixture
def tenant(site):
    return Tenant(site, f"tenant-{next(NUMBERS)}")


class Console:
    """A tab, and all that went wrong in it."""

    def __init__(self, context, url):
        self.url, self.page, self.faults, self.expected = url, context.new_page(), [], []
        self.page.set_default_timeout(PATIENCE * 1000)
        # Chromium reports a violation of the content security policy as an error on its console.
        self.page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("request", self.check_request)

    def check_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.url}/"):
            self.faults.append(f"a request to {request.url}")

    def open(self, route, token):
        self.page.goto(f"{self.url}/#/{route}")
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("navigation", name="Sections")).to_be_visible()
        return self.page

    def go(self, route):
        """Returns once the console has drawn the route, since its listener comes before this one."""
        self.page.evaluate(
            """hash => hash === location.hash || new Promise(done => {
                addEventListener("hashchange", () => done(), {once: true});
                location.hash = hash;
            })""",
            f"#/{route}",
        )
        expect(self.page.locator(".loading")).to_have_count(0)
        return self.page.get_by_role("main")

    def confirm(self, offer, verb):
        self.page.get_by_role("button", name=offer, exact=True).click()
        self.submit(verb)

    def submit(self, verb):
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name=verb, exact=True).click()
        expect(dialog).to_have_count(0)


@pytest.fixture
def console(browser, site):
    """Fails any test in which the console logs an error that was not expected, or reaches another origin."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce") as context:
        console = Console(context, site.url)
        yield console
        assert [
            fault for fault in console.faults if not any(text in fault for text in console.expected)
        ] == []
