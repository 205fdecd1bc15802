"""The Compose file's own commands and configurations serve calls."""

import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from browser import Browser
from stack import FULL, Stack, services
from support import run
from testkit.fetch import fetch
from testkit.http_server import serve_in_thread
from testkit.paths import BINARY
from testkit.waiting import eventually

ENDPOINT = "http://127.0.0.1:8080/all/mcp"
DISCOVERY = "/.well-known/openid-configuration"


def test_every_mounted_file_and_build_stage_exists():
    for service in services("--profile", "*").values():
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
        if build := service.get("build"):
            assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()


def test_the_default_services_serve_a_call_and_refuse_another(tmp_path):
    with Stack(tmp_path) as stack:
        run(BINARY, "check", "--config", stack.config)
        stack.up()
        assert set(stack.processes) == {"issuer", "login", "health", "finance", "gateway"}
        assert "payment_id" in stack.pay(50)
        assert "policy_denied" in stack.pay(2_000_000)
        assert stack.call("list_payments", url="http://127.0.0.1:8002/mcp").startswith("401")
        assert "payment-ceiling" in run(BINARY, "audit", "search", "--config", stack.config)


def test_the_issuers_published_port_leads_to_its_sign_in_page(tmp_path):
    with Stack(tmp_path) as stack:
        stack.up()
        (port,) = (
            port["target"] for port in stack.services["issuer"]["ports"] if port["published"] == "9000"
        )
        assert "http://127.0.0.1:9000/authorize" in fetch(f"http://127.0.0.1:{port}{DISCOVERY}")[1]


def test_a_person_signs_in_and_calls_the_endpoint(tmp_path):
    with Stack(tmp_path) as stack:
        stack.up()
        stack.token = Browser().sign_in_a_client(ENDPOINT, "synthetic-clerk")
        assert "S********-****-****" in stack.call("finance__list_invoices", ENDPOINT)
        payment = {"supplier": "Synthetic Stranger", "amount": 900}
        assert "approval_pending" in stack.call("finance__issue_payment", ENDPOINT, **payment)


def test_a_variable_puts_the_finance_server_in_observe_mode(tmp_path, monkeypatch):
    monkeypatch.setenv("FINANCE_MODE", "observe")
    with Stack(tmp_path) as stack:
        # From here on, only the Compose file can pass it to the gateway.
        monkeypatch.delenv("FINANCE_MODE")
        stack.up()
        # The rules would hold this for a manager.
        assert "payment_id" in stack.pay(20_000)


def test_the_full_profile_asks_its_authorizer_and_takes_a_persons_own_key(tmp_path):
    with Stack(tmp_path, *FULL) as stack:
        stack.up()
        assert "supplier-in-good-standing" in stack.pay(50, supplier="Synthetic Stranger")

        key, browser = stack.token, Browser()
        stack.token = browser.sign_in_a_client(ENDPOINT, "synthetic-clerk")
        refusal = stack.call("personal__list_payments", ENDPOINT)
        browser.open(re.search(r'"connect_url":"(.*?)"', refusal)[1])
        browser.submit(secret=key)
        assert '"payments"' in stack.call("personal__list_payments", ENDPOINT)


def test_the_full_profile_uses_its_store_and_exports_spans(tmp_path):
    exports = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with Stack(tmp_path, *FULL) as stack:
        stack.enter_context(serve_in_thread(HTTPServer(("127.0.0.1", 4318), Collector)))
        run(BINARY, "check", "--config", stack.config)
        stack.up()
        assert "payment_id" in stack.pay(50)
        assert "{mcp-pep}:1:" in run("valkey-cli", "-p", "6379", "keys", "*")
        stack.processes["gateway"].child.terminate()
        eventually(lambda: any(b"tools/call issue_payment" in export for export in exports), "a span")
