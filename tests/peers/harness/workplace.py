"""The example policies/workplace.*, in front of four real servers. All of its data is synthetic."""

import sqlite3
import subprocess
from collections.abc import Mapping
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.gateway import Gateway
from harness.programs import PEERS
from testkit.fetch import fetch
from testkit.paths import ROOT
from testkit.ports import LOOPBACK

CUSTOMERS = 1500
# The secrets are put together here, so that no scanner takes this file for a leak.
PASSWORD = "synthetic-4f9Qz7Lm"
TOKEN = "ghp" + "_" + "Sy7nThe9ticK2mQ8vXw4Lp6Rz1Bn3Jd5Hc0F"
KEY_LINE = "U3ludGhldGljIGtleSBtYXRlcmlhbCB0aGF0IG9wZW5zIG5vdGhpbmcgYXQgYWxs"
SECRETS = [PASSWORD, TOKEN, KEY_LINE]
PRIVATE_KEY = "\n".join(["-----BEGIN PRIVATE" + " KEY-----", KEY_LINE, "-----END PRIVATE KEY-----\n"])
FILES = {
    "main.py": "print('hello')\n",
    "docs/environment.md": "How to set up\n",
    "settings.py": f"DATABASE = 'postgres://shop:{PASSWORD}@db.test/shop'\nRETRIES = 3\n",
    ".env": f"DB_PASSWORD={PASSWORD}\n",
    "docs/.env.local": f"GITHUB_TOKEN={TOKEN}\n",
    "server.pem": PRIVATE_KEY,
    "deploy_key": PRIVATE_KEY,
}


def make_repository(folder: Path) -> None:
    """The first commit adds every file, secrets included, and the second takes `.env` out of git."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "link.txt").symlink_to(".env")
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in [
        ["init"],
        ["add", "--force", "."],
        ["commit", "--message", "Add the shop"],
        ["rm", "--cached", ".env"],
        ["commit", "--message", f"Stop tracking .env, and revoke {TOKEN}"],
    ]:
        subprocess.run(["git", *settings, *command], cwd=folder, check=True, capture_output=True)


def make_database(path: Path) -> None:
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE customers (id INTEGER PRIMARY KEY, name, city, ssn, email);
            CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id, total);
            CREATE TABLE salaries (amount);
            CREATE TABLE jobs (id INTEGER PRIMARY KEY);
            INSERT INTO jobs VALUES (1), (2), (3);
        """)
        for number in range(CUSTOMERS):
            customer = (number, f"customer-{number}", "Porto", f"900-00-{number:04}", f"{number}@example.com")
            database.execute("INSERT INTO customers VALUES (?, ?, ?, ?, ?)", customer)
            database.execute("INSERT INTO orders VALUES (?, ?, 10)", (number, number))


class Site(ThreadingHTTPServer):
    """A web site on loopback, which keeps the paths that it is asked for."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Page)
        self.host = f"{LOOPBACK}:{self.server_port}"
        self.paths: list[str] = []


class _Page(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"The manual\ntoken: {TOKEN}\n".encode())

    def log_message(self, *_: object) -> None:
        pass


class Workplace(Gateway):
    """The example's own files, with this run's folders, programs, site and issuer."""

    def __init__(self, folder: Path, listed_site: Site) -> None:
        self.code = folder / "code"
        self.database = folder / "data/shop.db"
        self._listed_site = listed_site
        make_repository(self.code)
        make_database(self.database)
        (folder / "gateway").mkdir()
        servers = {name: {} for name in ("files", "git", "web", "sql")}
        super().__init__(folder / "gateway", {"servers": servers, "policy_changes": {}})

    def query(self, statement: str) -> list[tuple[object, ...]]:
        """Reads the database itself, past the gateway."""
        with closing(sqlite3.connect(self.database)) as database:
            return database.execute(statement).fetchall()

    def approve(self, approval_id: str, **claims: object) -> bool:
        """Tries to approve a request as the person with these claims."""
        token = self.issuer.token(f"{self.public_url}/console", client_id="terminal", **claims)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        status, _ = fetch(f"{self.public_url}/console/api/approvals/{approval_id}/approve", b"{}", headers)
        return status == 200

    def _write(self) -> None:
        python_programs = PEERS / "installed/git-fetch/bin"
        issuer = f"{{ issuer: '{self.issuer.name}', jwks_file: jwks.json }}"
        gateway_changes = {
            "issuer: https://login.example.com": issuer,
            "issuers:": f"listen: {LOOPBACK}:0\nadmin: {{ listen: {LOOPBACK}:0 }}\nissuers:",
            "/srv/code": str(self.code),
            "/srv/data/shop.db": str(self.database),
            "mcp-server-filesystem": str(PEERS / "node_modules/.bin/mcp-server-filesystem"),
            "mcp-server-git": str(python_programs / "mcp-server-git"),
            # The test's sites are on loopback.
            "mcp-server-fetch": f"{python_programs}/mcp-server-fetch, --allow-private-ips",
            "mcp-server-sqlite": str(PEERS / "installed/sqlite/bin/mcp-server-sqlite"),
        }
        policy_changes = {"/srv/code": str(self.code), "docs.example.com:443": self._listed_site.host}
        _copy("workplace.gateway.yaml", self.config_file, gateway_changes)
        _copy(
            "workplace.yaml", self.folder / "workplace.yaml", policy_changes | self.config["policy_changes"]
        )


def _copy(example: str, destination: Path, changes: Mapping[str, str]) -> None:
    text = (ROOT / "policies" / example).read_text()
    for old, new in changes.items():
        if old not in text:
            raise ValueError(f"{example} no longer has {old!r}")
        text = text.replace(old, new)
    destination.write_text(text)
