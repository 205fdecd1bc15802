"""server-filesystem, unmodified, behind the example in policies/. All its files are synthetic."""

import os
from contextlib import contextmanager

import pytest

from harness.clients import ClientError, text_of
from harness.gateway import Gateway
from harness.programs import PEERS
from testkit.waiting import eventually

EXAMPLES = PEERS.parent.parent / "policies"
SERVER = PEERS / "node_modules/.bin/mcp-server-filesystem"
PATH_ARGUMENTS = {"path", "paths", "source", "destination"}
OTHER_ARGUMENTS = {"content": "Synthetic", "edits": [], "pattern": "*"}

with_roots = pytest.mark.parametrize("client", ["typescript1"], indirect=True)


class Example(Gateway):
    """The example's own files, with this run's folder and issuer."""

    def _write(self) -> None:
        changes = {
            "/srv/shared": str(self.folder / "shared"),
            "issuer: https://login.example.com": f"{{ issuer: '{self.issuer.name}', jwks_file: jwks.json }}",
            "issuers:": "listen: 127.0.0.1:0\nadmin: { listen: 127.0.0.1:0 }\nissuers:",
        } | self.config["changes"]
        for source, name in [("filesystem.gateway.yaml", "gateway.yaml"), ("filesystem.yaml",) * 2]:
            text = (EXAMPLES / source).read_text()
            for old, new in changes.items():
                text = text.replace(old, new)
            (self.folder / name).write_text(text)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """`tap/heard` gets a copy of all that reaches the server."""
    for name in ("shared/drafts", "shared-private", "bin", "tap"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "shared/notes.txt").write_text("for all")
    (tmp_path / "shared-private/notes.txt").write_text("for nobody")
    tap = tmp_path / "bin/mcp-server-filesystem"
    tap.write_text(f"#!/bin/sh\ntee -a tap/heard | '{SERVER}' \"$@\"\n")
    tap.chmod(0o755)
    monkeypatch.setenv("PATH", str(tap.parent), prepend=os.pathsep)
    return tmp_path


@contextmanager
def example(folder, client, changes=None, **options):
    with (
        Example(folder, {"servers": {"files": {}}, "changes": changes or {}}) as gateway,
        client.connected(gateway.url("files"), gateway.token("files", scope="files:write"), **options),
    ):
        yield


def refusal(client, tool, arguments):
    try:
        return client.call(tool, **arguments)["_meta"]["mcp-pep/refusal"]["reason"]
    except ClientError as error:
        return error.data["reason"]


def test_each_client_reads_and_writes(client, folder):
    draft, moved = folder / "shared/drafts/a.txt", folder / "shared/drafts/b.txt"
    with example(folder, client):
        assert text_of(client.call("read_text_file", path=str(folder / "shared/notes.txt"))) == "for all"
        client.call("write_file", path=str(draft), content="a draft")
        client.call("move_file", source=str(draft), destination=str(moved))
        assert refusal(client, "write_file", {"path": str(folder / "shared/a.txt"), "content": ""})
    assert moved.read_text() == "a draft"


@with_roots
def test_no_path_argument_of_any_tool_leads_outside(client, folder):
    inside, outside = f"{folder}/shared/drafts/a", f"{folder}/shared-private/notes.txt"
    ways_out = [outside, f"{folder}/shared/drafts/../../shared-private", "../shared-private", "~/private"]
    with example(folder, client, roots=[{"uri": folder.as_uri()}]):
        tools = client.do("list", kind="tools")
        # The policy hides what it does not name, so this is the server's own count.
        assert len(tools) == SERVER.read_text().count("server.registerTool(")
        for tool in tools:
            declared = tool["inputSchema"].get("properties", {}).keys()
            harmless = {"head", "tail", "dryRun", "sortBy", "excludePatterns", *OTHER_ARGUMENTS}
            assert declared <= PATH_ARGUMENTS | harmless
            usual = OTHER_ARGUMENTS | dict.fromkeys(PATH_ARGUMENTS, inside) | {"paths": [inside]}
            allowed = {name: value for name, value in usual.items() if name in declared}
            assert "_meta" not in client.call(tool["name"], **allowed)
            for name in declared & PATH_ARGUMENTS:
                for path in ways_out:
                    arguments = allowed | {name: [inside, path] if name == "paths" else path}
                    assert refusal(client, tool["name"], arguments) in ("policy_denied", "invalid_arguments")
    eventually(
        lambda: (folder / "tap/heard").read_text().count("tools/call") == len(tools), "the allowed calls"
    )
    assert "private" not in (folder / "tap/heard").read_text().replace(str(folder), "")


@with_roots
def test_roots_replace_the_folder_unless_they_are_withheld(client, folder):
    link, roots = folder / "shared/link.txt", [{"uri": folder.as_uri()}]
    # A policy cannot see where a link leads, so here only the server's own folder protects.
    link.symlink_to(folder / "shared-private/notes.txt")

    def follow_link():
        client.do("change_roots")
        return text_of(client.call("read_text_file", path=str(link)))

    with example(folder, client, roots=roots):
        assert "symlink target outside allowed directories" in follow_link()
        assert text_of(client.call("list_allowed_directories")).endswith("/shared")
    assert '"roots' not in (folder / "tap/heard").read_text()
    assert "list_changed" not in (folder / "tap/heard").read_text()

    with example(folder, client, {"withhold: [roots]": ""}, roots=roots):
        eventually(lambda: follow_link() == "for nobody", "the roots to take effect")
