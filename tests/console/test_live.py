"""Pages follow the ledger, and do not disturb a person while they do."""

from console_site import log, probe
from playwright.sync_api import expect


def test_news_leaves_typed_text_focus_and_selection(console, tenant):
    tenant.submit(probe("a"), name="first", until="succeeded")
    page = console.open("runs", tenant.token("viewer"))
    expect(page.locator(".row-link")).to_have_text(["first"])
    box = page.get_by_label("Open a run by its id")
    box.fill("5c1e")
    tenant.submit(probe("a"), name="second", until="succeeded")
    expect(page.locator(".row-link")).to_have_text(["second", "first"])
    expect(box).to_be_focused()
    expect(box).to_have_value("5c1e")

    box.blur()
    page.locator(".row-link").first.select_text()
    tenant.submit(probe("a"), name="third", until="succeeded")
    expect(page.get_by_role("button", name="Show updates")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "second"


def test_news_waits_while_it_would_move_what_is_under_the_pointer(console, tenant):
    tenant.submit(probe("a", approve=True), name="aimed-at", until="awaiting-approval")
    page = console.open("inbox", tenant.token("operator"))
    page.get_by_role("button", name="Approve…").hover()
    tenant.submit(probe("newcomer", approve=True), until="awaiting-approval")
    expect(page.get_by_role("button", name="Show updates")).to_be_visible()
    expect(page.get_by_role("article")).to_have_count(1)
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_contain_text("aimed-at")
    page.keyboard.press("Escape")
    expect(page.get_by_role("article")).to_have_count(2)


def test_a_running_step_shows_its_progress_as_text_and_then_its_end(console, tenant, shop):
    url = f"{shop.url}/open/slow"
    step = {"id": "work", "module": "typed", "input": {"progress": "<b>half</b>", "check": url}}
    run = tenant.submit(
        {**step, "grants": {"http": [{"url": url}]}, "limits": {"time": "5m"}}, until="running"
    )
    page = console.open(f"runs/{run['id']}?step=work", tenant.token("viewer"))
    expect(page.locator(".lane")).to_contain_text("<b>half</b>")
    expect(page.get_by_label("Step work")).to_contain_text("<b>half</b>")
    shop.released.set()
    expect(page.locator(".title")).to_contain_text("Succeeded")
    expect(page.locator(".lane .bar")).to_have_count(1)


def test_a_log_is_followed_across_a_stop(console, tenant):
    steps = [
        probe("a", log("one")),
        {"id": "gate", "wait_for": "go"},
        probe("b", log("two")),
        probe("c", log("three"), approve=True),
    ]
    run = tenant.submit(*steps, until="waiting")["id"]
    page = console.open(f"runs/{run}?tab=logs", tenant.token("viewer"))
    expect(page.locator(".log samp")).to_have_text(["one"])
    tenant.call(f"runs/{run}/signal", {"name": "go"})
    expect(page.locator(".log samp")).to_have_text(["one", "two"])
    tenant.reaches(run, "awaiting-approval")
    tenant.call(f"runs/{run}/approve", {})
    expect(page.locator(".log samp")).to_have_text(["one", "two", "three"])


def test_a_lost_connection_is_told_and_outlived(console, tenant):
    tenant.submit(probe("a"), name="kept", until="succeeded")
    page = console.open("runs", tenant.token("viewer"))
    expect(page.get_by_role("link", name="kept")).to_be_visible()
    console.expected.append("ERR_INTERNET_DISCONNECTED")
    page.context.set_offline(True)
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    expect(page.get_by_role("link", name="kept")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("The server does not answer")).to_have_count(0)


def test_a_wait_of_an_unknown_kind_is_shown(console, tenant):
    run = tenant.submit({"id": "gate", "wait_for": "go"}, until="waiting")
    run["waiting_on"] = [{"id": "x", "kind": "tide", "step": None, "summary": "the tide is out"}]
    console.page.route(f"**/v1/runs/{run['id']}", lambda route: route.fulfill(json=run))
    page = console.open(f"runs/{run['id']}", tenant.token("viewer"))
    expect(page.get_by_text("The run waits: the tide is out.")).to_be_visible()
