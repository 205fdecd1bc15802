"""docs/guides/first-server.md. The test takes Claude Desktop's place, and starts the bridge as it would."""

import json
import os
import shlex
import tomllib

from harness.clients import text_of
from harness.remote import Remote
from runner.browser import open_browser, person_in
from testkit.paths import ROOT


def check_the_install_command(guide):
    """A real `cargo install` takes minutes, and tests/install runs one. This checks what it would build."""
    guide.program("cargo", 'echo "$@"')
    *words, path = shlex.split(guide.run_through("cargo install"))
    assert words == ["install", "--locked", "--path"]
    assert tomllib.loads((ROOT / path / "Cargo.toml").read_text())["package"]["name"] == "mcp-pep"


def sign_in(person, link):
    person.allow(link)
    person.page.get_by_label("User").fill(person.name)
    person.press("Sign in")


def test_the_guide(guide, tmp_path):
    guide.substitute("/tmp/demo-", f"{tmp_path}/demo-")
    todo = tmp_path / "demo-notes/todo.md"
    check_the_install_command(guide)

    printed = guide.run_through("mcp-pep client claude-desktop")
    configuration, _ = json.JSONDecoder().raw_decode(printed)
    *_, url = configuration["mcpServers"]["files"]["args"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(guide.home)}
    with open_browser() as browser, Remote(url, environment) as bridge:
        person = person_in(browser, "synthetic-user")
        person.attend(bridge, bridge.initialize, lambda link: sign_in(person, link))
        # The guide's refused call would have overwritten this.
        assert text_of(bridge.call("read_text_file", path=str(todo))) == "Renew the certificate in March.\n"
    guide.run()
