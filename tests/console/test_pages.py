"""What each page shows."""

from console_site import log, post, probe
from playwright.sync_api import expect


def test_each_page_says_what_to_do_while_it_is_empty(console, tenant):
    console.open("runs", tenant.token("operator"))
    expect(console.go("runs")).to_contain_text("stepwell submit plan.toml")
    expect(console.go("runs?status=failed")).to_contain_text("Show all runs")
    expect(console.go("inbox")).to_contain_text("Nothing needs you")
    expect(console.go("metrics")).to_contain_text("No metrics yet")
    expect(console.go("schedules")).to_contain_text("stepwell schedule add")
    expect(console.go("nowhere")).to_contain_text("No such page")
    run = tenant.submit(probe("quiet"), until="succeeded")["id"]
    for tab, text in [
        ("logs", "No log"),
        ("effects", "No effects"),
        ("files", "No file changes"),
        ("denials", "Nothing was denied"),
    ]:
        expect(console.go(f"runs/{run}?tab={tab}")).to_contain_text(text)
    console.expected.append("404")
    expect(console.go("runs/ffffffff").get_by_role("alert")).to_contain_text("not-found")


def test_a_run_shows_its_graph_attempts_logs_effects_files_and_denials(console, tenant, shop):
    write = {"op": "write", "path": "/work/receipt.html", "text": "<p>paid</p>"}
    stray = {"op": "http", "method": "POST", "url": f"{shop.url}/stray"}
    run = tenant.submit(
        post("pay", f"{shop.url}/open/pay"),
        probe("save", write, grants={"workspace": True}),
        probe("each", log("item ${{ item }}"), for_each="[1, 2]", needs=["pay"]),
        probe(
            "flaky",
            log("trying"),
            stray,
            {"op": "exit"},
            needs=["save", "each"],
            retry={"attempts": 3, "backoff": "1ms"},
        ),
        name="refund",
        until="failed",
    )
    page = console.open("runs", tenant.token("operator"))
    page.get_by_role("link", name="refund").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("refund")

    graph = page.get_by_role("region", name="Graph")
    expect(graph.locator("strong")).to_have_text(["pay", "save", "each", "flaky"])
    expect(graph.locator(".canvas > svg path")).to_have_count(4)
    expect(page.locator(".lane", has_text="flaky").locator(".bar[data-tone=bad]")).to_have_count(3)
    expect(page.locator(".lane", has_text="each[1]").locator(".bar")).to_have_count(1)

    tab = page.get_by_role("navigation", name="About the run").get_by_role
    tab("link", name="Effects").click()
    expect(page.get_by_role("row", name=f"POST {shop.url}/open/pay")).to_contain_text("Applied")
    tab("link", name="Denials").click()
    expect(page.get_by_role("row", name=f"POST {shop.url}/stray")).to_contain_text("grants.http")
    tab("link", name="Files").click()
    expect(page.get_by_role("row", name="/work/receipt.html")).to_contain_text("created")
    with page.expect_download() as download:
        page.get_by_role("button", name="receipt.html").click()
    assert download.value.path().read_text() == "<p>paid</p>"

    tab("link", name="Logs").click()
    expect(page.locator(".log samp")).to_have_count(5)
    graph.get_by_role("link", name="flaky").click()
    expect(page.locator(".log samp")).to_have_text(["trying"] * 3)
    expect(page.get_by_label("Step flaky")).to_contain_text(run["steps"][-1]["digest"])


def test_much_of_anything_is_paged(console, tenant):
    lines = "\n".join(f"line {number}" for number in range(1200))
    flood = {"op": "flood-stdout", "bytes": 1_000_000}
    run = tenant.submit(
        probe("big", log(lines), flood), probe("each", for_each=str(list(range(60)))), until="succeeded"
    )["id"]
    page = console.open(f"runs/{run}", tenant.token("viewer"))
    expect(page.locator(".lane")).to_have_count(2)
    expect(console.go(f"runs/{run}?step=each")).to_contain_text("1\u201350 of 62 steps")
    expect(console.go(f"runs/{run}?step=big&tab=logs")).to_contain_text("of 1,000,000 characters")
    expect(page.locator(".log samp").last).to_have_text("line 1199")
    page.get_by_label("Pages of lines").get_by_role("button", name="First").click()
    expect(page.locator(".log samp").first).to_have_text("line 0")
    expect(page.locator(".log samp")).to_have_count(500)
    page.get_by_label("Search the log").fill("line 777")
    expect(page.locator(".log samp")).to_have_text(["line 777"])


def test_metrics_are_ranked_gated_and_plotted(console, tenant):
    tenant.call("metrics/loss", {"higher_is_better": False, "threshold": 0.5}, "PUT")
    for name, loss in [("middle", 0.4), ("best", 0.0), ("worst", 0.9)]:
        step = {"id": "train", "module": "typed", "input": {"metrics": [["loss", loss]]}}
        tenant.submit(step, name=name, until="succeeded")
    page = console.open("metrics", tenant.token("viewer"))
    expect(page.locator(".row-link")).to_have_text(["best", "middle", "worst"])
    expect(page.locator(".plot")).to_contain_text("threshold 0.5")
    middle, best, worst = (dot.bounding_box()["y"] for dot in page.locator(".plot .dot").all())
    assert worst < middle < best
    page.get_by_label("Registered thresholds").check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("row", name="worst")).to_contain_text("Fails loss:le:0.5")
    page.get_by_label("Best is").select_option("higher")
    expect(page.locator(".row-link")).to_have_text(["worst", "middle", "best"])


def test_modules_schedules_and_the_audit_log(console, site, tenant, shop):
    site.add_guest("noop")
    plan = {"name": "tidy", "steps": [probe("sweep")]}
    tenant.call("schedules/nightly", {"rule": {"cron": "0 3 29 2 *"}, "plan": plan}, "PUT")
    page = console.open(f"modules?namespace={tenant.name}", site.token)
    expect(page.locator("section", has_text="Unattended")).to_contain_text(f"{shop.url}/open")
    card = page.get_by_role("article", name="noop")
    expect(card).to_contain_text(tenant.call("modules/noop")["digest"])
    card.get_by_role("button", name="Revoke…").click()
    console.submit("Revoke")
    expect(card).to_contain_text("Revoked")
    assert tenant.call("modules/noop")["revoked"]

    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_role("row", name="nightly")).to_contain_text("0 3 29 2 *")

    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_role("row", name="module-revoke")).to_contain_text("token:ops")
    page.get_by_role("button", name="Verify").click()
    expect(page.locator(".verdict")).to_contain_text("The chain is intact")
    console.expected.append("Failed to load resource")
    page.get_by_label("An earlier head").fill("sha256:" + "1" * 64)
    page.get_by_role("button", name="Verify").click()
    expect(page.locator(".verdict")).to_contain_text("audit-broken")


def test_the_theme_follows_the_system_until_one_is_chosen(console, tenant):
    page = console.open("runs", tenant.token("viewer"))
    light, dark = "rgb(246, 247, 247)", "rgb(14, 18, 20)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", light)
