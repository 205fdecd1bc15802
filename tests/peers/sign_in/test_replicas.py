"""Sign-in over https, behind a balancer that alternates between two replicas with one Redis."""

import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.clients import Client, ClientError, text_of
from harness.gateway import Gateway, open_server
from harness.sign_in import Provider, application_at, sign_in_settings
from testkit.keys import certificate
from testkit.paths import BINARY
from testkit.ports import LOOPBACK, reserve_port
from testkit.redis import Redis
from testkit.workspace import Workspace

TOKEN_LIFETIME = 3


@dataclass
class Deployment:
    url: str
    provider: Provider
    certificate_file: Path
    access_log: Path

    def replicas_that_served(self, *paths):
        """The replica of the last request for each path."""
        served_by = dict(line.split() for line in self.access_log.read_text().splitlines())
        return {served_by[path] for path in paths}


def start_balancer(workspace, port, replicas, certificate_file, key_file):
    """Returns its access log."""
    folder = workspace.folder()
    spills = (f"{kind}_temp_path spill;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    servers = (f"server {LOOPBACK}:{replica.client.port};" for replica in replicas)
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        master_process off;
        pid pid;
        error_log stderr warn;
        events {{}}
        http {{
            {" ".join(spills)}
            log_format replica "$request_method$uri $upstream_addr";
            access_log access.log replica;
            upstream replicas {{ {" ".join(servers)} }}
            server {{
                listen {LOOPBACK}:{port} ssl;
                ssl_certificate {certificate_file};
                ssl_certificate_key {key_file};
                location / {{
                    proxy_pass http://replicas;
                    proxy_http_version 1.1;
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Forwarded-For $remote_addr;
                }}
            }}
        }}
    """)
    nginx = workspace.start("nginx", ["nginx", "-p", folder, "-c", "nginx.conf"])
    nginx.wait_for("it listened", (folder / "pid").exists)
    return folder / "access.log"


@pytest.fixture(scope="module")
def deployment(everything, tmp_path_factory):
    with Workspace(BINARY) as workspace:
        port = reserve_port(workspace)
        url = f"https://{LOOPBACK}:{port}"
        cert, key = certificate()
        certificate_file = workspace.file(cert)
        settings = {"client": application_at(url), "tls": {"cert": cert.decode(), "key": key.decode()}}
        provider = workspace.enter_context(Provider(workspace.folder(), host=LOOPBACK, **settings))
        config = {
            "public_url": url,
            "store": Redis(workspace).url,
            "keys_file": str(workspace.folder() / "keys.json"),
            "issuers": [{"issuer": provider.url, "tls": {"ca_file": str(certificate_file)}}],
            "sign_in": sign_in_settings(token_lifetime=f"{TOKEN_LIFETIME}s"),
            "console": {"auditors": ["auditor"]},
            "servers": {"tools": open_server(everything)},
        }
        replicas = [
            workspace.enter_context(Gateway(tmp_path_factory.mktemp("replica"), config)) for _ in range(2)
        ]
        access_log = start_balancer(workspace, port, replicas, certificate_file, workspace.file(key))
        yield Deployment(url, provider, certificate_file, access_log)


def test_the_console_signs_in_on_one_replica_and_out_on_both(deployment, new_person):
    person = new_person("auditor")
    page = person.page
    page.goto(f"{deployment.url}/console/policy")
    person.press("Sign in", role="link")
    person.log_in(person.name)
    person.sees("Policy in force")
    assert len(deployment.replicas_that_served("GET/console/sign-in", "GET/console/callback")) == 2
    page.reload()
    person.sees("Policy in force")

    cookies = [cookie for cookie in page.context.cookies() if "mcp" in cookie["name"]]
    assert cookies
    assert all(cookie["secure"] and cookie["httpOnly"] for cookie in cookies)
    person.press("Sign out")
    person.sees("Sign in")
    page.context.add_cookies(cookies)
    for _ in range(2):
        page.goto(f"{deployment.url}/console/policy")
        person.sees("Sign in")


@pytest.mark.parametrize("name", ["typescript1", "typescript2"])
def test_a_client_signs_in_refreshes_and_is_revoked(deployment, person, name, tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(deployment.certificate_file))
    with Client(name, tmp_path) as client:
        url = f"{deployment.url}/tools/mcp"
        person.attend(client, lambda: client.do("connect", url=url, signs_in=True), person.sign_in)
        assert len(deployment.replicas_that_served("POST/console/authorize", "GET/console/callback")) == 2

        time.sleep(TOKEN_LIFETIME)
        for _ in range(2):
            assert text_of(client.call("echo", message="hello")) == "Echo: hello"
        assert deployment.provider.grants(person.name, "refresh_token")

        person.page.goto(f"{deployment.url}/console/connections")
        person.press("Revoke")
        expect(person.page.get_by_text("No client has signed in")).to_be_visible()
        time.sleep(TOKEN_LIFETIME)
        with pytest.raises(ClientError, match="access_denied"):
            person.attend(client, lambda: client.call("echo", message="revoked"), person.deny)
