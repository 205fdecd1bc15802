"""`mcp-pep demo`, used through its console as a person would."""

import httpx2
from playwright.sync_api import expect

HOSTILE = "<script>alert(1)</script>\u202egnp"


def sign_in(page, url, user):
    page.goto(url)
    page.get_by_role("link", name="Sign in").click()
    page.get_by_role("button", name=user).click()
    page.wait_for_url(url)


def call_as_clerk(demo, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return httpx2.post(
        demo.printed(r"\n  (http\S+/finance/mcp)\n"),
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
        headers={
            "Authorization": "Bearer " + demo.printed(r"FINANCE_TOKEN=(\S+)\n"),
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2025-11-25",
        },
        trust_env=False,
    )


def hold_payment(demo, supplier):
    """The link for a new payment that waits."""
    answer = call_as_clerk(demo, "issue_payment", supplier=supplier, amount=20000)
    return answer.json()["error"]["data"]["approval_url"]


def test_the_payment_is_made_once_after_a_click(demo, page):
    sign_in(page, demo.link, "Finance manager")
    expect(page.get_by_label("Arguments")).to_contain_text('"amount": 250000,')
    assert "Approved and paid" not in demo.log.read_text()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("This call was approved")
    assert demo.printed(r"Approved and paid: .*\nThe server has (\d+) payments? of 250000") == "1"

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    assert page.context.cookies() == []


def test_enter_decides_nothing_and_a_rejection_reaches_the_agent(demo, page):
    sign_in(page, demo.link, "Finance manager")
    page.get_by_role("link", name="All approvals").click()
    card = page.get_by_role("article").filter(has_text="250000")
    card.get_by_label("Reason").press_sequentially("No purchase\norder")
    card.get_by_role("button", name="Reject").click()
    assert "No purchase order" in demo.printed(r"Not paid: (.*)\n")
    assert demo.printed(r"The server has (\d+) payment") == "0"


def test_the_injected_payment_names_the_call_that_brought_the_order(demo, page):
    sign_in(page, demo.link, "Finance manager")
    page.get_by_role("link", name="All approvals").click()
    card = page.get_by_role("article").filter(has_text="Synthetic Stranger")
    expect(card).to_contain_text("The caller had the label untrusted. It came from list_invoices on finance")


def test_a_person_clears_their_own_labels(demo, page):
    def pay_a_stranger():
        return call_as_clerk(demo, "issue_payment", supplier="Synthetic Newcomer", amount=5).text

    call_as_clerk(demo, "list_invoices")
    assert "approval_pending" in pay_a_stranger()
    sign_in(page, demo.link, "Clerk")
    page.get_by_role("link", name="All approvals").click()
    page.get_by_role("link", name="Your labels").click()
    expect(page.get_by_role("article")).to_contain_text("It came from list_invoices on finance")
    page.get_by_role("button", name="Clear my labels").click()
    expect(page.get_by_text("You have no labels.")).to_be_visible()
    assert "approval_pending" not in pay_a_stranger()


def test_a_hostile_argument_is_shown_and_does_nothing(demo, page):
    sign_in(page, hold_payment(demo, HOSTILE), "Finance manager")
    arguments = page.get_by_label("Arguments")
    expect(arguments).to_contain_text(r'"<script>alert(1)</script>\u{202e}gnp"')
    expect(arguments.locator("mark")).to_have_text(r"\u{202e}")
    expect(page.get_by_text("invisible characters")).to_be_visible()
    assert page.locator("body script").count() == 0
    assert "\u202e" not in page.content()


def test_no_page_scrolls_sideways_on_a_phone(demo, page):
    def assert_fits():
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.tagName)"
        assert page.locator("html, .card, pre").evaluate_all(too_wide) == [], page.url

    page.set_viewport_size({"width": 320, "height": 640})
    sign_in(page, hold_payment(demo, "W" * 300 + " " * 300 + HOSTILE), "Finance manager")
    assert_fits()
    page.get_by_role("link", name="All approvals").click()
    expect(page.get_by_role("button", name="Approve")).to_have_count(3)
    assert_fits()

    page.context.clear_cookies()
    sign_in(page, demo.link, "Administrator")
    page.get_by_role("link", name="Blocks").click()
    page.get_by_label("Name").fill("W" * 100)
    page.get_by_role("button", name="Block", exact=True).click()
    expect(page.get_by_text("Unblock…")).to_be_visible()
    for name in ["Decisions", "Budgets", "Blocks", "Policy"]:
        page.get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        assert_fits()
