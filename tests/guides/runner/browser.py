"""A real browser, for the steps of a guide that its reader takes in one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, expect, sync_playwright

from harness.sign_in import Person
from testkit.errors import require
from testkit.waiting import LONG_TIMEOUT

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def open_browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    require(program is not None, "this test needs `chromium` on PATH")
    expect.set_options(timeout=LONG_TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


def person_in(browser: Browser, name: str) -> Person:
    """The person has cookies of their own. The test provider takes their role from the start of the name."""
    context = browser.new_context()
    context.set_default_timeout(LONG_TIMEOUT * 1000)
    person = Person(context.new_page(), name)
    person.name = name
    return person
