"""What a person does in the console reaches the ledger, and the service behind it."""

from console_site import post, probe
from playwright.sync_api import expect


def test_an_approval_shows_all_that_is_at_stake(console, site, tenant, shop):
    inputs = {"payee": "a\u202eb\u00a0c\U000e0041", "account": 2**63 - 1}
    step = post("pay", f"{shop.url}/guarded", "x" * 5000 + "the end")
    run = tenant.submit(step, inputs=inputs, until="awaiting-approval")
    page = console.open("inbox", site.token)
    card = page.locator("article", has_text=run["id"])
    card.get_by_role("button", name="Approve…").click()
    for place in [card, page.get_by_role("dialog")]:
        for text in [
            f"POST {shop.url}/guarded",
            run["steps"][0]["digest"],
            "x" * 5000 + "the end",
            str(2**63 - 1),
        ]:
            expect(place).to_contain_text(text)
        expect(place.locator("mark")).to_have_text([r"\u202e", r"\u00a0", r"\udb40\udc41"])
    assert shop.bodies("/guarded") == []
    with page.expect_request("**/approve") as sent:
        console.submit("Approve")
    assert sent.value.post_data_json == {"id": run["waiting_on"][0]["id"]}
    tenant.reaches(run["id"], "succeeded")
    assert len(shop.bodies("/guarded")) == 1
    expect(card).to_have_count(0)


def test_an_answer_does_not_reach_what_replaced_the_item_shown(console, site, tenant, shop):
    run = tenant.submit(post("pay", f"{shop.url}/shown"), until="awaiting-approval")["id"]
    page = console.open(f"runs/{run}?namespace={tenant.name}", site.token)
    page.get_by_role("button", name="Approve…").click()
    tenant.call(
        f"runs/{run}/retry", {"plan": {"name": "plan", "steps": [post("pay", f"{shop.url}/swapped")]}}
    )
    console.expected.append("Failed to load resource")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Approve").click()
    expect(dialog.get_by_role("alert")).to_contain_text("grants-")
    expect(dialog).to_contain_text(f"{shop.url}/shown")
    assert tenant.call(f"runs/{run}")["status"] == "awaiting-approval"


def test_a_rejected_effect_is_not_sent(console, tenant, shop):
    run = tenant.submit(
        post("pay", f"{shop.url}/open/no", "all of it", approve=True), until="awaiting-approval"
    )
    page = console.open("inbox", tenant.token("operator"))
    expect(page.get_by_role("article")).to_contain_text("body: all of it")
    expect(page.get_by_role("article")).to_contain_text(run["steps"][0]["digest"])
    console.confirm("Reject…", "Reject")
    tenant.reaches(run["id"], "failed")
    assert shop.bodies("/open/no") == []


def test_doubts_are_resolved_either_way(console, tenant, shop):
    run = tenant.submit(post("pay", f"{shop.url}/lost/a", "ten"), until="in-doubt")
    page = console.open("inbox", tenant.token("operator"))
    page.get_by_role("button", name="It happened…").click()
    page.get_by_label("Status").fill("201")
    page.get_by_label("Response body").fill("receipt 7")
    with page.expect_request("**/resolve") as sent:
        console.submit("It happened")
    assert sent.value.post_data_json["id"] == run["waiting_on"][0]["id"]
    output = tenant.reaches(run["id"], "succeeded")["steps"][0]["output"]
    assert "receipt 7" in output and "201" in output
    assert shop.bodies("/lost/a") == ["ten"]

    run = tenant.submit(post("pay", f"{shop.url}/lost/b", "ten"), until="in-doubt")
    console.go(f"runs/{run['id']}")
    console.confirm("It did not happen…", "Send it again")
    tenant.reaches(run["id"], "succeeded")
    assert shop.bodies("/lost/b") == ["ten", "ten"]


def test_a_diverged_step_is_let_continue(console, tenant, shop):
    before = post("pay", f"{shop.url}/open/twice", "ten")
    run = tenant.submit({**before, "input": [*before["input"], {"op": "exit"}]}, until="failed")["id"]
    edited = {"name": "plan", "steps": [post("pay", f"{shop.url}/open/twice", "twelve")]}
    tenant.call(f"runs/{run}/retry", {"plan": edited})
    tenant.reaches(run, "diverged")
    page = console.open("inbox", tenant.token("operator"))
    expect(page.get_by_role("article")).to_contain_text(f"POST {shop.url}/open/twice (applied)")
    console.confirm("Let it continue…", "Let it continue")
    tenant.reaches(run, "succeeded")
    assert shop.bodies("/open/twice") == ["ten", "twelve"]


def test_a_run_is_paused_resumed_cancelled_retried_and_signalled(console, tenant):
    run = tenant.submit({"id": "gate", "wait_for": "go"}, until="waiting")["id"]
    page = console.open(f"runs/{run}", tenant.token("operator"))
    console.confirm("Pause…", "Pause")
    assert tenant.call(f"runs/{run}")["waiting_on"][0]["kind"] == "pause"
    console.confirm("Resume…", "Resume")
    console.confirm("Cancel…", "Cancel run")
    tenant.reaches(run, "cancelled")
    console.confirm("Retry…", "Retry")
    page.get_by_role("button", name="Send signal…").click()
    page.get_by_label("Data").fill("{")
    page.get_by_role("button", name="Send signal", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("JSON")
    page.get_by_label("Data").fill('{"n": 9007199254740993}')
    console.submit("Send signal")
    assert tenant.reaches(run, "succeeded")["steps"][0]["output"] == {"n": 9007199254740993}
    expect(page.locator(".title")).to_contain_text("Succeeded")


def test_the_keyboard_alone_signs_in_and_approves(console, tenant):
    run = tenant.submit(probe("wipe", approve=True), until="awaiting-approval")["id"]
    page = console.page

    def tab_to(target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(30):
            page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                break
        expect(target).to_be_focused()
        expect(target).to_have_css("outline-style", "solid")

    page.goto(console.url)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.insert_text(tenant.token("operator"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("link", name="Inbox"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Inbox")).to_be_focused()
    offer = page.get_by_role("button", name="Approve…")
    tab_to(offer)
    # A key that is pressed twice does not confirm.
    for key in ["Enter", "Enter", "Escape"]:
        page.keyboard.press(key)
    expect(offer).to_be_focused()
    assert tenant.call(f"runs/{run}")["status"] == "awaiting-approval"
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="Approve", exact=True))
    page.keyboard.press("Enter")
    tenant.reaches(run, "succeeded")


def test_a_viewer_sees_all_and_is_offered_nothing(console, tenant):
    run = tenant.submit(probe("wipe", approve=True), until="awaiting-approval")["id"]
    page = console.open("inbox", tenant.token("viewer"))
    expect(page.get_by_role("article")).to_contain_text("This token may not answer")
    for route in ["inbox", f"runs/{run}", "modules"]:
        expect(console.go(route).get_by_role("article").first).to_be_visible()
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)
    expect(page.get_by_role("button", name="Switch namespace")).to_have_count(0)


def test_a_token_for_all_namespaces_answers_in_each_and_switches(console, site, tenant):
    tenant.name = "bücher"
    run = tenant.submit(probe("wipe", approve=True), name="far-away", until="awaiting-approval")["id"]
    page = console.open("inbox", site.token)
    page.locator("article", has_text="far-away").get_by_role("button", name="Approve…").click()
    console.submit("Approve")
    tenant.reaches(run, "succeeded")
    expect(console.go(f"runs/{run}?namespace=b%C3%BCcher")).to_contain_text("far-away")
    expect(console.go("runs")).to_contain_text("No runs yet")
    page.get_by_role("button", name="Switch namespace").click()
    page.get_by_label("Namespace", exact=True).fill(tenant.name)
    console.submit("Switch")
    expect(page.get_by_role("link", name="far-away")).to_be_visible()
