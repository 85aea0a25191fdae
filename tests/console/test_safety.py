"""Text stays text, the token stays in its tab, and no other site can act."""

from console_site import log, post, probe
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)><xmp>"
UNBROKEN = "w" * 90


def marked(field):
    return f"{MARKUP}{field}{UNBROKEN}"


def test_markup_stays_text_and_no_page_is_wider_than_a_phone(console, site, tenant, shop):
    write = {"op": "write", "path": f"/work/{marked('file')}"}
    typed = {"echo": marked("output"), "metrics": [[marked("metric"), 1]]}
    steps = [
        probe(UNBROKEN, log(marked("log") + "\u202e\x1b"), write, grants={"workspace": True}),
        {"id": "denied", "module": "typed", "input": {"calls": [[marked("denial"), None]]}},
        {"id": "typed", "module": "typed", "input": typed},
        {
            "id": "fail",
            "module": "typed",
            "input": {"fail": [marked("code"), marked("error")]},
            "continue_on_error": True,
        },
        post("doubt", f"{shop.url}/lost/markup", marked("doubt"), needs=["fail"]),
        post("held", f"{shop.url}/open/markup", marked("held"), approve=True, needs=["fail"]),
    ]
    plan = {
        "name": marked("plan"),
        "description": marked("about"),
        "inputs": {"note": {"type": "string"}},
        "steps": steps,
    }
    inputs = {"note": marked("input")}
    run = tenant.call(
        "runs?wait=true", {"plan": plan, "inputs": inputs, "key": marked("key"), "tags": [f"{MARKUP}tag"]}
    )["id"]
    tenant.submit(post("ask", f"{shop.url}/markup", marked("ask")), until="awaiting-approval")
    tenant.call("schedules/marked", {"rule": {"every": "300days"}, "plan": plan, "inputs": inputs}, "PUT")

    page = console.page
    page.set_viewport_size({"width": 360, "height": 740})
    console.open("schedules", site.token)

    def check(route, *fields):
        main = console.go(f"{route}{'&' if '?' in route else '?'}namespace={tenant.name}")
        if route == "schedules":
            main.get_by_text("Plan and inputs").click()
        for field in fields:
            expect(main).to_contain_text(MARKUP + field)
        expect(page.locator("main img, xmp")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route
        return main

    check("runs", "plan", "tag")
    check(f"runs/{run}?step=typed", "plan", "tag", "output", "metric", "input")
    check(f"runs/{run}?step=fail", "code", "error")
    expect(check(f"runs/{run}?tab=logs", "log")).to_contain_text(r"\u202e\u001b")
    check(f"runs/{run}?tab=effects")
    expect(check(f"runs/{run}?tab=files", "file").get_by_label("Workspace")).to_contain_text(MARKUP)
    check(f"runs/{run}?tab=denials", "denial")
    check(f"runs/{run}?tab=data", "about", "key", "input")
    check("metrics", "metric", "plan")
    check("modules")
    check("schedules", "plan", "input")
    check("audit", "plan")
    check("inbox", "ask", "doubt", "held", "input", "plan")
    page.locator("article", has_text=marked("held")).get_by_role("button", name="Approve…").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(marked("held"))
    assert dialog.locator(".dialog-body").evaluate("body => body.scrollWidth <= body.clientWidth")


def test_the_policy_refuses_markup_and_inline_code(console, tenant):
    page = console.open("runs", tenant.token("viewer"))
    console.expected += ["TrustedHTML", "TrustedScript"]
    for sink in ["document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"]:
        assert (
            page.evaluate(f"() => {{ try {{ {sink} }} catch (error) {{ return error.name }} }}")
            == "TypeError"
        )
    assert console.faults, "a violation is a fault that every other test would notice"


def test_the_token_is_only_in_the_tab_and_in_a_header(console, site, tenant):
    token, urls = tenant.token("viewer"), []
    page = console.page
    page.on("request", lambda request: urls.append(request.url))
    console.expected.append("401")
    page.goto(console.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[token], 0]
    assert page.context.cookies() == []
    assert not any(token in text for text in [*urls, page.url, page.content()])
    page.get_by_role("button", name="Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0

    console.open("runs", token)
    site.cli("--namespace", tenant.name, "token", "revoke", f"{tenant.name}-viewer")
    expect(page.get_by_role("alert")).to_contain_text("expired or was revoked")
    assert page.evaluate("sessionStorage.length") == 0


def test_a_page_of_another_origin_cannot_act_even_with_the_token(console, site, tenant, shop):
    run = tenant.submit(probe("wipe", approve=True), until="awaiting-approval")["id"]
    token = tenant.token("operator")
    console.open("inbox", token)
    other = console.page.context.new_page()
    other.goto(shop.url)
    outcomes = other.evaluate(
        """async ([site, run, token]) => {
            const url = `${site}/v1/runs/${run}/approve`;
            const send = more => fetch(url, {method: "POST", body: "{}", ...more})
                .then(response => response.status, error => error.name);
            const frame = Object.assign(document.createElement("iframe"), {src: site});
            await new Promise(loaded => Object.assign(document.body.appendChild(frame), {onload: loaded}));
            return [
                await send({headers: {Authorization: `Bearer ${token}`}}),
                await send({mode: "no-cors", credentials: "include"}),
            ];
        }""",
        [site.url, run, token],
    )
    assert outcomes == ["TypeError", "TypeError"]
    assert not other.frames[1].url.startswith(site.url)
    with other.expect_response("**/approve") as posted:
        other.evaluate(
            """action => {
                const form = Object.assign(document.createElement("form"), {action, method: "post"});
                document.body.appendChild(form).submit();
            }""",
            f"{site.url}/v1/runs/{run}/approve",
        )
    assert posted.value.status == 403
    assert tenant.call(f"runs/{run}")["status"] == "awaiting-approval"


def test_a_name_that_was_made_to_lead_here_gets_nothing(console, site):
    for path in ["/", "/v1/me"]:
        other = console.page.context.new_page()
        other.set_extra_http_headers({"Authorization": f"Bearer {site.token}"})
        with other.expect_response(f"**{path}") as answer:
            other.evaluate("url => { location = url }", site.url.replace("127.0.0.1", "rebound.test") + path)
        assert answer.value.status == 403
