"""The queue and a request's page, in a browser, with a real gateway and a synthetic bank."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from harness.console import ADMIN, CLERK, DECLINED, MANAGER, SLOW, Site
from testkit.waiting import eventually

OTHER_MANAGER = {"sub": "7c9e6679-7425-40de-944b", "name": "Second Manager", "roles": ["manager"]}
PHONE = {"width": 390, "height": 844}
with_and_without_script = pytest.mark.parametrize("has_script", [True, False])


def policy(*more_rules, **changes):
    hold = {
        "name": "r-17",
        "effect": "require_approval",
        "tools": ["pay"],
        "when": {"args.amount": {"gt": 4000}},
        "message": "Large payments need a manager.",
        "approvers": {"roles": ["manager"]},
    }
    budget = {"name": "daily", "tools": ["pay"], "sum": "args.amount", "max": 50_000, "window": "24h"}
    rules = [{"name": "pay", "effect": "allow", "tools": ["pay"]}, hold | changes, *more_rules]
    return {"rules": rules, "budgets": [budget]}


@pytest.fixture
def site(page, tmp_path):
    with ExitStack() as stack:
        yield Site(stack, tmp_path, page, policy())


def set_policy(site, new_policy):
    config = site.gateway.config
    bank = config["servers"]["bank"] | {"policy": new_policy}
    site.gateway.reload(config | {"servers": {"bank": bank}})


def rows(page):
    return page.locator("#requests > article")


def row_of(page, path):
    return page.locator(f"#request-{path.rpartition('/')[2]}")


def button(parent, name):
    return parent.get_by_role("button", name=name, exact=True)


def heading(page):
    return page.get_by_role("heading", level=1)


def test_an_open_request_shows_how_its_call_ended(site, page):
    site.sign_in(MANAGER)
    for amount, ending in [
        (5000, "Approved, succeeded"),
        (DECLINED, "Approved, tool error"),
        (SLOW, "Approved, timed out"),
    ]:
        path = site.hold(amount=amount)
        page.goto(site.url + path)
        button(page, "Approve").click()
        expect(heading(page)).to_have_text("This call was approved")
        site.call("pay", amount=amount)
        expect(page.locator(".badge")).to_have_text(ending)
    expect(page.get_by_role("article")).to_contain_text("The server may have run it")

    page.get_by_role("link", name="All approvals").click()
    expect(page.locator(".badge.good")).to_have_text(["Approved, succeeded"])
    expect(page.locator(".badge.bad")).to_have_count(2)


@with_and_without_script
def test_each_of_60_requests_can_be_reached_and_found(site, page):
    paths = {site.hold({"sub": f"clerk-{number:02}"}, amount=5000) for number in range(60)}
    site.sign_in(MANAGER)
    expect(heading(page)).to_have_text("60 calls are waiting")
    reached = set()
    for count, link in [(50, "Next"), (10, "Previous")]:
        expect(rows(page)).to_have_count(count)
        reached |= {row.get_attribute("id").replace("request-", "/approvals/") for row in rows(page).all()}
        page.get_by_role("link", name=link).click()
    assert reached == paths

    page.get_by_role("searchbox").fill("PAY erk-59")
    button(page, "Filter").click()
    expect(rows(page)).to_have_count(1)
    expect(rows(page)).to_contain_text("clerk-59")


def test_arrivals_appear_without_disturbing_a_typed_reason(site, page):
    first, taken = site.hold(amount=5001), site.hold(amount=5002)
    site.sign_in(MANAGER)
    reason = row_of(page, first).get_by_label("Reason")
    reason.fill("Half a thought")

    arrived = site.hold(amount=5003)
    site.post_as(OTHER_MANAGER, f"{taken}/reject")
    set_policy(site, policy(approvers={"roles": ["manager"], "count": 2}))
    expect(row_of(page, arrived)).to_contain_text("amount 5003")
    expect(row_of(page, taken).locator(".badge")).to_have_text("Rejected")
    expect(row_of(page, first)).to_contain_text("2 people")
    expect(page).to_have_title(re.compile(r"^\(2\) "))
    expect(reason).to_have_value("Half a thought")
    expect(reason).to_be_focused()


def test_an_arrival_on_a_later_page_is_announced(site, page):
    for number in range(50):
        site.hold(amount=5000 + number)
    site.sign_in(MANAGER)
    # Requests are ordered by the second.
    page.wait_for_timeout(1000)
    site.hold(amount=7777)
    page.get_by_role("link", name="Show the newest").click()
    expect(rows(page).first).to_contain_text("amount 7777")


def test_a_request_that_expires_on_the_open_page_loses_its_buttons(site, page):
    site.sign_in(MANAGER)
    set_policy(site, policy(expires="7s"))
    row = row_of(page, site.hold(amount=5000))
    expect(row.locator(".badge")).to_have_text("Needs you")
    expect(row.locator(".badge")).to_have_text("Expired")
    expect(row.locator("button")).to_have_count(0)


@with_and_without_script
def test_50_requests_fit_a_phone_and_a_vote_keeps_the_place(site, page):
    paths = [site.hold(amount=5000 + number, supplier=f"Synthetic Supplier {number}") for number in range(49)]
    large = site.hold(amount=9999, memo="long " * 2000)
    page.set_viewport_size(PHONE)
    site.sign_in(MANAGER)
    assert page.locator("html").bounding_box()["height"] < 7 * PHONE["height"]
    assert len(set(rows(page).locator("summary.row").all_inner_texts())) == 50
    expect(row_of(page, large).locator("summary")).to_contain_text('amount 9999 memo "long long')

    row = row_of(page, paths[30])
    row.locator("summary").click()
    button(row, "Approve").click()
    expect(row.locator(".badge")).to_have_text("Approved")
    expect(row).to_be_in_viewport()
    expect(heading(page)).to_have_text("49 calls are waiting")


@with_and_without_script
def test_a_double_click_on_approve_approves_one_call(site, page):
    first, *others = [site.hold(amount=5000 + number) for number in range(3)]
    site.sign_in(MANAGER)
    button(row_of(page, first), "Approve").dblclick(delay=100)
    expect(row_of(page, first).locator(".badge")).to_have_text("Approved")
    assert [site.get_as(MANAGER, path)["state"] for path in others] == ["pending"] * 2


@pytest.mark.parametrize("has_script", [False])
def test_a_second_or_late_vote_shows_the_true_state(site, page, expected_statuses):
    expected_statuses.append(409)
    twice, late = site.hold(amount=5001), site.hold(amount=5002)
    site.sign_in(MANAGER, twice)
    site.post_as(MANAGER, f"{twice}/approve")
    button(page, "Approve").click()
    expect(heading(page)).to_have_text("This call was approved")
    expect(page.get_by_role("alert")).to_have_count(0)

    page.goto(site.url + late)
    site.post_as(OTHER_MANAGER, f"{late}/approve")
    page.get_by_label("Reason").fill("Wrong supplier")
    button(page, "Reject").click()
    expect(heading(page)).to_have_text("This call was approved")
    expect(page.get_by_role("alert")).to_contain_text("Second Manager approved it, and the call runs")
    expect(page.get_by_role("alert")).to_contain_text("Wrong supplier")


def test_a_repeat_links_to_the_request_that_ran(site, page):
    ran = site.pay_with_approval(DECLINED)
    site.sign_in(MANAGER, site.hold(amount=DECLINED))
    page.get_by_role("link", name="See how it ended").click()
    expect(page).to_have_url(site.url + ran)
    expect(page.get_by_role("article")).to_contain_text("Synthetic.Manager, just now The invoice matches")
    expect(page.locator(".badge")).to_have_text("Approved, tool error")

    page.get_by_role("link", name="All approvals").click()
    page.get_by_role("link", name="Settled").click()
    expect(rows(page).locator(".badge")).to_have_text(["Approved, tool error"])


def test_what_would_refuse_the_call_is_said_before_the_vote(site, page):
    site.sign_in(MANAGER, site.hold(amount=48_000))
    warning = page.locator(".warning")
    expect(warning).to_have_count(0)
    site.call("pay", amount=3000)
    expect(warning).to_contain_text("It does not fit the budget daily, which has 47000 left.")
    expect(button(page, "Approve anyway")).to_be_visible()
    site.post_as(ADMIN, "/blocks", kind="user", name=CLERK["sub"])
    set_policy(site, policy({"name": "freeze", "effect": "deny", "tools": ["pay"]}))
    expect(warning).to_contain_text("its user is blocked. The policy now refuses it, under the rule freeze.")


def test_who_is_still_needed_and_a_withdrawn_vote(site, page):
    legal = {"name": "legal", "effect": "require_approval", "tools": ["pay"]}
    set_policy(site, policy(legal | {"approvers": {"roles": ["counsel"]}}))
    path = site.hold(amount=5000)
    site.post_as(OTHER_MANAGER, f"{path}/approve")
    site.sign_in(MANAGER, path)
    needs = page.locator("dt:text('Still needs') + dd")
    expect(needs).to_have_text("Approval by a person with the role counsel")
    expect(button(page, "Reject")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)

    site.post_as(ADMIN, "/blocks", kind="user", name=OTHER_MANAGER["sub"])
    expect(page.get_by_role("article")).to_contain_text("This does not count, because they are blocked.")
    button(page, "Approve").click()
    page.get_by_text("Withdraw your vote").click()
    page.get_by_label("Why you withdraw it").fill("I misread the amount")
    button(page, "Withdraw").click()
    expect(page.locator("dt:text('Withdrawn by') + dd")).to_contain_text("I misread the amount")
    expect(needs).to_contain_text("the role manager")


def test_a_request_has_its_message_condition_names_and_every_digit(site, page):
    clerk = {"sub": "f47ac10b-58cc-4372-a567", "name": "Synthetic Clerk"}
    site.sign_in(OTHER_MANAGER, site.hold(clerk, amount=5000, invoice=1234567890123456789012345))
    card = page.get_by_role("article")
    expect(card).to_contain_text("Asked by payables-agent for Synthetic Clerk")
    expect(card).to_contain_text("Large payments need a manager.")
    expect(card).to_contain_text("r-17, because args.amount gt 4000")
    expect(page.get_by_label("Arguments")).to_contain_text('"invoice": 1234567890123456789012345')

    reason = "0123456789" * 40
    page.get_by_label("Reason").press_sequentially(reason)
    button(page, "Reject").click()
    expect(card).to_contain_text(f"Second Manager, just now {reason}")


@with_and_without_script
def test_an_expired_session_keeps_the_request_and_the_reason(site, page, expected_statuses):
    expected_statuses.append(403)
    path = site.hold(amount=5000)
    site.sign_in(MANAGER)
    reason = "No purchase order; " * 20 + "«ask»"
    page.get_by_label("Reason").fill(reason)
    page.context.clear_cookies()
    button(page, "Reject").click()
    expect(heading(page)).to_have_text("Your session has ended")

    page.get_by_role("link", name="Sign in").click()
    expect(page).to_have_url(site.url + path)
    expect(page.get_by_label("Reason")).to_have_value(reason)
    button(page, "Reject").click()
    expect(heading(page)).to_have_text("This call was rejected")
    assert site.get_as(MANAGER, path)["votes"][0]["reason"] == reason
    assert len(page.context.cookies()) == 1


def test_an_open_page_says_when_its_session_has_ended(site, page):
    site.sign_in(MANAGER)
    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("this page no longer updates")
    button(page, "Sign out").click()
    expect(heading(page)).to_have_text("Sign in to the console")


@pytest.mark.parametrize("has_script", [False])
def test_a_tab_that_is_older_than_the_session_can_sign_out(site, page):
    site.sign_in(MANAGER)
    page.context.clear_cookies()
    site.page = page.context.new_page()
    site.sign_in(MANAGER)
    button(page, "Sign out").click()
    eventually(lambda: page.context.cookies() == [], "the session's end")
    site.page.reload()
    expect(heading(site.page)).to_have_text("Sign in to the console")
