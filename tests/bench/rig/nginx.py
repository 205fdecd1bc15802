"""nginx in its parts: the upstream with a fixed answer, the plain proxy to compare with, and an ingress."""

from collections import Counter
from collections.abc import Sequence

from testkit.client import PATH, Client
from testkit.errors import require
from testkit.keys import certificate
from testkit.messages import MODERN, method_not_found, result
from testkit.ports import LOOPBACK, reserve_port
from testkit.process import Process
from testkit.workspace import Workspace

from .case import Case
from .issuer import introspection
from .machine import LOAD_CPU, PROXY_CPU
from .payloads import KIB


def _start(
    workspace: Workspace, name: str, http: str, cpus: Sequence[int], keeps_connections: bool = True
) -> Process:
    folder = workspace.folder()
    spills = (f"{kind}_temp_path spill;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        master_process off;
        pid pid;
        error_log stderr warn;
        events {{ worker_connections 1000; }}
        http {{
            access_log off;
            {" ".join(spills)}
            client_max_body_size 16m;
            client_body_buffer_size 16m;
            {"keepalive_requests 1000000000; keepalive_timeout 10m;" * keeps_connections}
            {http}
        }}
    """)
    process = workspace.start(name, ["nginx", "-p", folder, "-c", "nginx.conf"], cpus)
    process.wait_for("it listened", (folder / "pid").exists)
    return process


def _discovery_answers(case: Case) -> dict[str, bytes]:
    """The answers to the gateway's own questions, by `Mcp-Method`. A legacy `initialize` has none."""
    return {
        "server/discover": result({"supportedVersions": [MODERN], "capabilities": {"tools": {}}}),
        "tools/list": result({"tools": case.pinned or case.listed}),
    } | dict.fromkeys(["", "prompts/list", "resources/templates/list"], method_not_found())


class Upstream:
    """In a small answer, nginx fills in variables such as `$http_mcp_name`."""

    def __init__(self, workspace: Workspace, case: Case) -> None:
        self.client, self._exports = Client(reserve_port(workspace)), workspace.file(b"")
        answer_file, self._introspections = workspace.file(case.answer), workspace.file(b"")
        if len(case.answer) + len(case.request.body) < 3 * KIB:
            text = case.answer.decode().replace("\\", "\\\\").replace("'", "\\'")
            answering = f"return 200 '{text}';"
        else:
            # `return` would answer before the request is read, and let a proxy skip the rest of it.
            # `mirror` reads it all. A file refuses a POST with 405, and `error_page` makes that a GET.
            answering = f"mirror /nowhere; alias {answer_file}; error_page 405 =200 /answer;"
        own_answers = ""
        is_asked = case.pinned or case.listed
        for number, (method, answer) in enumerate(_discovery_answers(case).items() if is_asked else ()):
            if method != case.request.headers.get("Mcp-Method"):
                answering = (
                    f"if ($http_mcp_method = '{method}') {{ rewrite ^ /own/{number} last; }} {answering}"
                )
                serving = f"alias {workspace.file(answer)}; error_page 405 =200 $uri;"
                own_answers += f"location = /own/{number} {{ internal; {serving} }}"
        headers = (f"add_header {name} '{value}';" for name, value in case.answer_headers.items())
        http = f"""
            log_format length $content_length;
            server {{
                listen {LOOPBACK}:{self.client.port};
                default_type {case.answer_type};
                sendfile on;
                etag off;
                open_file_cache max=4;
                {" ".join(headers)}
                location = {PATH} {{ {answering} }}
                location = /answer {{ internal; alias {answer_file}; }}
                location = /nowhere {{ internal; return 204; }}
                location = /v1/traces {{ access_log {self._exports} length; return 200; }}
                location = /access/v1/evaluation {{ return 200 '{{"decision":true}}'; }}
                location = /introspect {{
                    access_log {self._introspections} length;
                    return 200 '{introspection("$request_id")}';
                }}
                {own_answers}
            }}
        """
        self.process = _start(workspace, "the upstream", http, LOAD_CPU)

    def span_bytes(self) -> int:
        """How much the trace sink has been sent."""
        return sum(map(int, self._exports.read_text().split()))

    def introspections(self) -> int:
        return self._introspections.read_bytes().count(b"\n")


class PlainProxy:
    def __init__(self, workspace: Workspace, case: Case, upstream_port: int) -> None:
        self.client = Client(reserve_port(workspace), case.tls)
        certificate_file, key_file = map(workspace.file, certificate())
        http = f"""
            upstream mcp {{
                server {LOOPBACK}:{upstream_port};
                keepalive 64;
                keepalive_requests 1000000000;
            }}
            server {{
                listen {LOOPBACK}:{self.client.port} {"ssl" * case.tls} {"http2" * case.http2};
                {f"ssl_certificate {certificate_file}; ssl_certificate_key {key_file};" * case.tls}
                ssl_protocols TLSv1.3;
                location / {{
                    proxy_pass http://mcp;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_max_temp_file_size 0;
                    {"proxy_buffer_size 64k; proxy_buffers 8 64k;" * case.tuned_nginx}
                }}
            }}
        """
        self.process = _start(workspace, "nginx", http, PROXY_CPU)

    def require_no_spill(self) -> None:
        require("temporary file" not in self.process.output(), "nginx wrote a body to disk, which is unfair")


class Http2Ingress:
    """An HTTP/2 proxy with nginx's default limits, and a server behind it that logs each `X-Serial`."""

    def __init__(self, workspace: Workspace, answer: bytes) -> None:
        self.port, server_port = reserve_port(workspace), reserve_port(workspace)
        self._serials, self._connections = workspace.file(b""), workspace.file(b"")
        http = f"""
            log_format serial $http_x_serial;
            log_format connection $connection;
            upstream mcp {{
                server {LOOPBACK}:{server_port};
                keepalive 64;
            }}
            server {{
                listen {LOOPBACK}:{self.port} http2;
                access_log {self._connections} connection;
                location / {{
                    proxy_pass http://mcp;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                }}
            }}
            server {{
                listen {LOOPBACK}:{server_port};
                access_log {self._serials} serial;
                default_type application/json;
                return 200 '{answer.decode()}';
            }}
        """
        self.process = _start(workspace, "the ingress", http, LOAD_CPU, keeps_connections=False)

    def serials(self) -> list[int]:
        """The serial number of each call that the server ran."""
        return [int(serial) for serial in self._serials.read_text().split()]

    def calls_by_connection(self) -> Counter[str]:
        return Counter(self._connections.read_text().split())
