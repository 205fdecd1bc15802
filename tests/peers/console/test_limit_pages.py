"""The pages of blocks and of budgets, in a browser, with a real gateway and a synthetic bank."""

from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from harness.console import ADMIN, CLERK, Site

BUDGET = {"tools": ["pay"], "sum": "args.amount", "window": "24h"}
POLICY = {
    "rules": [{"name": "pay", "effect": "allow", "tools": ["pay"]}],
    "budgets": [
        BUDGET | {"name": "daily", "max": 600, "per": ["user"]},
        BUDGET | {"name": "shared", "max": 1_000_000, "per": []},
    ],
}


@pytest.fixture
def site(page, tmp_path):
    with ExitStack() as stack:
        yield Site(stack, tmp_path, page, POLICY)


def block(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Block", exact=True).click()


@pytest.mark.parametrize("has_script", [True, False])
def test_a_double_click_lifts_one_block(site, page):
    for name in ["first", "second", "third"]:
        site.post_as(ADMIN, "/blocks", kind="agent", name=name)
    site.sign_in(ADMIN, "/blocks")
    page.get_by_text("Unblock…").first.click()
    page.get_by_role("button", name="Unblock").dblclick(delay=150)
    expect(page.get_by_role("status")).to_contain_text("is lifted")
    assert len(site.get_as(ADMIN, "/blocks")) == 2


def test_a_name_that_nobody_has_gets_a_warning(site, page):
    site.call("pay", amount=1)
    site.sign_in(ADMIN, "/blocks")
    block(page, "payables-agnet")
    expect(page.get_by_role("alert")).to_contain_text("No recent agent matches payables-agnet.")
    block(page, CLERK["sub"])
    expect(page.get_by_role("alert")).to_contain_text("That is the name of a user.")
    block(page, "payables-agent")
    expect(page.get_by_role("status")).to_have_text("The agent payables-agent is blocked.")


def test_a_link_fills_in_the_form_and_it_outlasts_the_session(site, page, expected_statuses):
    expected_statuses.append(403)
    party = {"name": 'a "b" & c', "issuer": site.provider.issuer.name}
    site.sign_in(ADMIN, "/blocks?" + urlencode({"user": party["name"], "issuer": party["issuer"]}))
    page.get_by_label("Reason").fill("Left the firm")
    page.context.clear_cookies()
    page.get_by_role("button", name="Block", exact=True).click()
    page.get_by_role("link", name="Sign in").click()
    page.get_by_role("button", name="Block", exact=True).click()
    expect(page.get_by_role("article")).to_be_visible()
    [made] = site.get_as(ADMIN, "/blocks")
    assert made == made | party | {"kind": "user", "reason": "Left the firm"}

    page.goto(f"{site.url}/blocks?agent=looping")
    expect(page.get_by_label("Name")).to_have_value("looping")
    expect(page.get_by_label("Kind")).to_have_value("agent")


def test_600_accounts_come_fullest_first_and_can_be_filtered(site, page):
    for amount in range(1, 601):
        site.call("pay", {"sub": f"clerk-{amount * 7 % 601:03}"}, amount=amount)
    site.sign_in(ADMIN, "/budgets")
    spent = page.locator(".accounts .when b")
    expect(spent).to_have_text([str(amount) for amount in range(600, 550, -1)])
    expect(page.get_by_text("Used up")).to_have_count(1)
    page.get_by_role("link", name="Next").click()
    expect(spent.first).to_have_text("550")
    expect(page.get_by_text("51 to 100 of 601")).to_be_visible()

    page.get_by_role("searchbox").fill("DAILY erk-01")
    page.get_by_role("button", name="Filter").click()
    expect(spent).to_have_count(10)
    page.get_by_text("clerk-014").click()
    page.get_by_role("button", name="Reset to zero").click()
    expect(page.get_by_role("status")).to_have_text("The account was reset to zero.")
    expect(spent).to_have_count(9)
