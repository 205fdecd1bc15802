"""docs/guides/approvals.md, with Chromium in the editor's hands."""

import re
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from runner.browser import open_browser, person_in


def approve_in_the_console(link):
    with open_browser() as browser:
        editor = person_in(browser, "synthetic-editor")
        page = editor.page
        page.goto(link)
        editor.press("Sign in", role="link")
        page.get_by_label("User").fill(editor.name)
        page.get_by_label("editor", exact=True).check()
        editor.press("Sign in")
        expect(page.get_by_role("article")).to_contain_text("The whole company reads these notices.")
        expect(page.get_by_label("Arguments")).to_contain_text("The office is closed on Friday.")
        page.get_by_label("Reason").fill("Checked with facilities")
        editor.press("Approve")
        editor.sees("This call was approved")

        page.get_by_role("link", name="All approvals").click()
        page.get_by_role("link", name="Settled").click()
        expect(page.get_by_role("main")).to_contain_text("write_file")


def test_the_guide(guide):
    notices = guide.home / "approvals/notices"
    held = guide.run_through("call write_file path=friday.txt")
    assert list(notices.iterdir()) == []
    approve_in_the_console(re.search(r"http://\S+/console/approvals/\S+", held)[0])

    guide.run_through("cat receiver.log")
    unsigned = Request("http://127.0.0.1:8090/", b'{"text": "unsigned"}')
    with pytest.raises(HTTPError, match="401"):
        urlopen(unsigned)

    guide.run()
    assert {path.name for path in notices.iterdir()} == {"friday.txt", "lunch.txt"}
