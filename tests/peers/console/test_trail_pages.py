"""The pages that read the audit trail, in a browser, with a real gateway and a synthetic bank."""

import re
import signal
import time
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from harness.console import ADMIN, CLERK, DECLINED, SLOW, Site
from testkit.ports import LOOPBACK, reserve_port
from testkit.trail import ChainWriter, members
from testkit.waiting import eventually

POLICY = {
    "rules": [
        {"name": "small", "effect": "allow", "tools": ["pay"], "when": {"args.amount": {"lte": 50_000}}},
        {"name": "reading", "effect": "allow", "tools": ["read_mail"]},
        {
            "name": "large",
            "effect": "require_approval",
            "tools": ["pay"],
            "when": {"args.amount": {"gt": 4000}},
            "approvers": {"roles": ["manager"]},
        },
    ],
    "labels": [{"name": "untrusted", "tools": ["read_mail"]}],
    "audit": {"reveal": ["args.amount"]},
}


class TrailSite(Site):
    """A site with a second server, which is down."""

    def __init__(self, stack, folder, page):
        archive = {"url": f"http://{LOOPBACK}:{reserve_port(stack)}/mcp", "policy": {"rules": []}}
        super().__init__(stack, folder, page, POLICY, {"archive": archive})

    def other_replica(self):
        """Writes a chain into the gateway's folder, as a replica that shares it does."""
        return closing(ChainWriter(self.gateway.folder / "state", "0ther000"))

    def search(self, words="", since="", until=""):
        self.page.get_by_label("Search").fill(words)
        self.page.get_by_label("From").fill(since)
        self.page.get_by_label("Until").fill(until)
        with self.page.expect_navigation():
            self.page.get_by_role("button", name="Search").click()

    def reload_until(self, text):
        """Outcomes and summaries reach the trail a while after the answer."""

        def is_shown():
            self.page.reload()
            return text in self.page.get_by_role("main").inner_text()

        eventually(is_shown, text)

    def tab(self, name):
        self.page.get_by_role("banner").get_by_role("link", name=name).click()

    @property
    def rows(self):
        return self.page.locator("details")


@pytest.fixture
def site(page, tmp_path):
    with ExitStack() as stack:
        yield TrailSite(stack, tmp_path, page)


def minutes_ago(minutes):
    return int((time.time() - 60 * minutes) * 1000)


def refusal(tool, **more):
    caller = {"server": "bank", "issuer": "elsewhere", "user": "synthetic-user", "method": "tools/call"}
    return members(call_id=tool, **caller, tool=tool, decision="deny", reason="policy_denied", **more)


def test_a_declined_or_timed_out_payment_is_not_green(site):
    site.call("pay", amount=5)
    site.pay_with_approval(DECLINED)
    site.pay_with_approval(SLOW)
    site.sign_in(ADMIN, "/decisions?decision=allow")
    site.reload_until("timed out")
    badges = site.rows.locator(".badge")
    expect(badges).to_have_text(["Allowed, timed out", "Allowed, tool error", "Allowed, succeeded"])
    colours = badges.evaluate_all("all => all.map(one => getComputedStyle(one).color)")
    assert colours[0] == colours[1] != colours[2]
    expect(site.rows.nth(1).locator(".who")).to_contain_text(f"amount {DECLINED}")
    site.rows.first.click()
    expect(site.rows.first).to_contain_text("The server may have run it.")


def test_an_old_refusal_is_found_by_its_time_or_by_paging(site, page):
    with site.other_replica() as chain:
        chain.append(minutes_ago(10), "decision", refusal("wanted"))
        for number in range(250):
            chain.append(minutes_ago(5) + number, "decision", refusal(f"later-{number}"))
    site.sign_in(ADMIN, "/decisions")
    for rows in [100, 100]:
        expect(site.rows).to_have_count(rows)
        with page.expect_navigation():
            page.get_by_role("link", name="Older").click()
    expect(site.rows).to_have_count(51)
    expect(site.rows.last).to_contain_text("wanted")
    expect(page.get_by_text("There is nothing older.")).to_be_visible()

    site.search(since="11m", until="9m")
    expect(site.rows).to_have_text([re.compile("wanted")])


def test_a_search_finds_amounts_approvers_parts_of_names_and_expired_tokens(site):
    site.call("pay", {"sub": "Synthetic.Leaver", "exp": 1}, amount=1)
    site.call("pay", {"sub": "Synthetic.Treasurer"}, amount=1250)
    site.pay_with_approval(20_000)
    site.sign_in(ADMIN, "/decisions")
    for words, found in [
        ("1,250", "for Synthetic.Treasurer"),
        ("treasur", "for Synthetic.Treasurer"),
        ("SYNTHETIC.MANAGER", "Synthetic.Manager: The invoice matches"),
        ("leaver", "a refused token that claims to be Synthetic.Leaver"),
    ]:
        site.search(words)
        expect(site.rows).to_have_text([re.compile(found)])


def test_another_replicas_call_is_found_or_the_page_says_whose_trail_it_reads(site, page):
    site.sign_in(ADMIN, "/decisions?q=served-elsewhere")
    main = page.get_by_role("main")
    expect(main).to_contain_text("No decision in this trail matches.")
    expect(main).to_contain_text(re.compile(r"reads the audit trail on \S+, which has the chain \w{8}\."))
    with site.other_replica() as chain:
        chain.append(minutes_ago(1), "decision", refusal("served-elsewhere"))
    page.reload()
    expect(site.rows).to_have_count(1)
    expect(main).to_contain_text("0ther000")


def test_like_refusals_have_their_true_count_and_policies_have_their_own_rows(site):
    for _ in range(640):
        site.call("wipe")
    site.call("another-tool")
    with site.other_replica() as chain:
        for policy in ["first", "first", "second", "second", "second"]:
            chain.append(minutes_ago(1), "decision", refusal("export", policy=policy))
    site.sign_in(ADMIN, "/decisions?q=wipe")
    site.reload_until("wipe on bank · 640 times")
    site.search("export")
    expect(site.rows.locator(".what")).to_have_text(["export on bank · 3 times", "export on bank · 2 times"])


def test_a_refusal_says_why_no_rule_allowed_it(site):
    site.call("pay", amount=90_000)
    site.sign_in(ADMIN, "/decisions")
    site.reload_until("Policy denied")
    site.rows.first.click()
    expect(site.page.get_by_text("allow small: `args.amount lte 50000` is false")).to_be_visible()


def test_observe_mode_shows_on_every_page_and_on_its_calls(site, page):
    site.sign_in(ADMIN, "/decisions")
    expect(page.get_by_role("alert")).to_have_count(0)
    with site.gateway.changed({"servers": {"bank": {"mode": "observe"}}}):
        site.call("wipe")
        for name in ["Overview", "Approvals", "Policy", "Decisions"]:
            site.tab(name)
            expect(page.get_by_role("alert")).to_contain_text("rules of bank are recorded, but not enforced")
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(site.rows.first).to_contain_text("Observed: would be refused")


def test_a_failed_reload_shows_its_error_until_one_succeeds(site, page):
    site.sign_in(ADMIN, "/policy")
    loaded = re.search(r"at [\d-]+ [\d:]+ UTC", page.locator(".lead").inner_text())[0]
    site.gateway.config_file.write_text("listen: 127.0.0.1:0\nconsol: { client_secret: not-for-auditors }\n")
    site.gateway.process.child.send_signal(signal.SIGHUP)
    site.gateway.process.wait_for_event("reload failed")
    site.tab("Decisions")
    page.get_by_role("alert").get_by_role("link", name="See the error").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"gateway.yaml:2:1: .*`consol`"))
    expect(page.locator(".lead")).to_contain_text(loaded)
    assert "not-for-auditors" not in page.content()

    site.gateway.reload(site.gateway.config)
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_teams_broken_file_is_shown_although_the_reload_succeeds(site, page):
    teams = site.gateway.folder / "teams"
    teams.mkdir()
    (teams / "search.yaml").write_text("ulr: http://127.0.0.1:9/mcp\n")
    site.gateway.reload(site.gateway.config | {"servers_dir": "teams"})
    site.sign_in(ADMIN, "/policy")
    expect(page.get_by_role("alert")).to_contain_text("A team's file is broken.")
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"search is not served.*`ulr`", re.DOTALL))


def test_a_decision_leads_to_the_form_that_blocks_its_agent(site, page):
    site.call("pay", amount=5)
    site.sign_in(ADMIN, "/decisions")
    site.rows.first.click()
    page.get_by_role("link", name="Block this agent").click()
    expect(page).to_have_url(re.compile(r"/console/blocks\?agent=payables-agent&issuer=http"))
    page.get_by_role("button", name="Block", exact=True).click()
    expect(page.get_by_text("The agent payables-agent is blocked.")).to_be_visible()
    assert "policy_denied" in site.call("pay", amount=5).text


def test_the_history_has_who_blocked_and_unblocked_and_each_reason(site, page):
    for path, reason in [("/blocks", "It loops"), ("/blocks/remove", "Mended"), ("/blocks", "Not mended")]:
        site.post_as(ADMIN, path, kind="agent", name="payables-agent", reason=reason)
    site.sign_in(ADMIN, "/history")
    acts = [f"{verb} payables-agent as an agent" for verb in ["Block", "Unblock", "Block"]]
    expect(page.locator(".what")).to_have_text(acts)
    reasons = ["Not mended", "Mended", "It loops"]
    expect(page.locator(".who")).to_have_text([f"by synthetic-admin {reason}" for reason in reasons])


def test_the_overview_counts_and_leads_to_the_calls(site, page):
    with site.other_replica() as chain:
        chain.append(minutes_ago(200), "decision", refusal("older"))
    for amount in [1, 2, 90_000, 20_000]:
        site.call("pay", amount=amount)
    site.sign_in(ADMIN, "/overview")
    site.reload_until("1 server is down.")
    expect(page.locator(".chart .figure b")).to_have_text(["5", "2", re.compile(r"[\d.]+ m?s")])
    expect(page.get_by_role("link", name="1 call is waiting")).to_be_visible()
    expect(page.locator(".ranking a").first).to_have_text("payables-agent 1 refused · 4")
    expect(page.locator(".row").first).to_contain_text(re.compile("archive.*Down", re.DOTALL))

    bar = page.get_by_role("img", name="Refusals over time").locator("rect.held").first
    bar.click()
    expect(site.rows).to_have_text([re.compile("older")])
    page.go_back()
    page.get_by_role("link", name="1 hour").click()
    expect(page.locator(".chart .figure b").first).to_have_text("4")


def test_a_person_with_no_role_sees_their_own_calls_labels_and_urls(site, page):
    site.call("read_mail")
    site.call("pay", amount=90_000)
    site.call("pay", {"sub": "Synthetic.Treasurer"}, amount=1)
    site.sign_in(CLERK, "")
    site.tab("Your activity")
    site.reload_until("succeeded")
    expect(site.rows.locator(".badge")).to_have_text(["Policy denied", "Allowed, succeeded"])
    expect(page.get_by_text(site.gateway.url("bank"))).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text("untrusted expires in 24 h")
    assert "args.amount" not in page.content()
    page.get_by_role("link", name="Not allowed").click()
    expect(site.rows).to_have_count(1)


def test_no_page_scrolls_sideways_on_a_phone(site, page):
    long_name = "W" * 120
    site.call(long_name, {"sub": long_name})
    site.post_as(ADMIN, "/blocks", kind="agent", name=long_name, reason=long_name)
    page.set_viewport_size({"width": 320, "height": 640})
    site.sign_in(ADMIN | {"sub": long_name}, "/overview")
    for name in ["Overview", "Decisions", "History", "Your activity"]:
        site.tab(name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.get_by_role("main")).to_contain_text(long_name)
        site.rows.evaluate_all("all => all.forEach(one => one.open = true)")
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.className)"
        assert page.locator("html, .card").evaluate_all(too_wide) == [], name
