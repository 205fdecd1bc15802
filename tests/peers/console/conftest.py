"""A tab of headless Chromium, and the demo for it to visit."""

import re
from urllib.parse import urlsplit

import pytest

from testkit.paths import BINARY
from testkit.process import Process
from testkit.waiting import LONG_TIMEOUT, eventually


class Demo(Process):
    def printed(self, pattern):
        """The first group of `pattern`, once the demo has printed it."""
        return eventually(lambda: re.search(pattern, self.log.read_text()), pattern)[1]

    @property
    def link(self):
        return self.printed(r"\n  (http\S+/console/approvals/\S+)\n")


@pytest.fixture
def demo(tmp_path):
    with Demo([BINARY, "demo"], tmp_path / "demo.log", env={"TMPDIR": str(tmp_path)}) as demo:
        yield demo


@pytest.fixture
def has_script():
    """Parametrize this to try a page with JavaScript turned off."""
    return True


@pytest.fixture
def expected_statuses():
    """A test adds the HTTP errors that it provokes, since Chromium logs each one."""
    return []


@pytest.fixture
def page(chromium, has_script, expected_statuses):
    """A tab. The test fails if a page logs an error, opens a dialog, or loads anything from elsewhere."""
    faults = []
    with chromium.new_context(java_script_enabled=has_script) as context:
        context.set_default_timeout(LONG_TIMEOUT * 1000)
        page = context.new_page()
        # A breach of the content security policy is logged as an error.
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or faults.append(sent.url))
        yield page
    expected = [f"a status of {status}" for status in expected_statuses]
    assert [fault for fault in faults if not any(text in fault for text in expected)] == []
