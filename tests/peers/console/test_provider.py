"""Signing in through an OpenID provider that is not this project's."""

import subprocess

from playwright.sync_api import expect

from harness.gateway import open_server
from harness.programs import PEERS
from testkit.process import Process

CLIENT = {"client_id": "console", "client_secret": "a secret: with+odd%signs"}


def test_sign_in_through_oidc_provider(page, start_gateway, tmp_path):
    command = ["node", PEERS / "console/provider.js", *CLIENT.values()]
    with Process(
        command, tmp_path / "provider.log", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as provider:
        issuer = provider.wait_for_event("listening")["issuer"]
        servers = {"unused": open_server(f"{issuer}/mcp")}
        gateway = start_gateway({"issuers": [{"issuer": issuer}], "console": CLIENT, "servers": servers})
        provider.child.stdin.write(f"{gateway.public_url}/console/callback\n".encode())
        provider.child.stdin.flush()
        provider.wait_for_event("ready")

        page.goto(f"{gateway.public_url}/console/policy")
        page.get_by_role("link", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Policy in force")
        expect(page.get_by_role("banner")).to_contain_text("Synthetic Auditor")
