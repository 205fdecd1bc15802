"""The Compose file's own commands and configurations serve calls."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from stack import FULL, Stack, services
from support import run
from testkit.http_server import serve_in_thread
from testkit.paths import BINARY
from testkit.waiting import eventually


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
        assert set(stack.processes) == {"issuer", "health", "finance", "gateway"}
        assert "payment_id" in stack.pay(50)
        assert "policy_denied" in stack.pay(2_000_000)
        assert stack.call("list_payments", url="http://127.0.0.1:8002/mcp").startswith("401")
        assert "payment-ceiling" in run(BINARY, "audit", "search", "--config", stack.config)


def test_the_full_profile_uses_its_store_and_exports_spans(tmp_path):
    exports = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with Stack(tmp_path, *FULL) as stack:
        port = int(stack.substitute(":4318").removeprefix(":"))
        stack.enter_context(serve_in_thread(HTTPServer(("127.0.0.1", port), Collector)))
        run(BINARY, "check", "--config", stack.config)
        stack.up()
        assert "payment_id" in stack.pay(50)
        assert "{mcp-pep}:1:" in run("valkey-cli", "-p", stack.substitute("6379"), "keys", "*")
        stack.processes["gateway"].child.terminate()
        eventually(lambda: any(b"tools/call issue_payment" in export for export in exports), "a span")
