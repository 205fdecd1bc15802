"""The list of servers, and how each is installed and started."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from testkit.errors import require

FOLDER = Path(__file__).resolve().parent.parent
INSTALLED = FOLDER / "installed"
# These switch off telemetry and update checks in several servers at once.
QUIET = {"DO_NOT_TRACK": "1", "NO_UPDATE_NOTIFIER": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}
# A framework comes before the SDK that it builds on.
NPM_SDKS = {
    "fastmcp": "FastMCP (npm)",
    "@modelcontextprotocol/server": "TypeScript",
    "@modelcontextprotocol/sdk": "TypeScript",
}
PYPI_SDKS = {"fastmcp": "FastMCP", "mcp": "Python"}


@dataclass(frozen=True)
class Server:
    name: str
    version: str
    resolved_at: str
    command: list[str]
    npm: str | None = None
    pypi: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    quick: bool = False

    @property
    def package(self) -> str:
        return str(self.npm or self.pypi)

    @property
    def folder(self) -> Path:
        return INSTALLED / "servers" / self.name

    def install(self) -> None:
        """Installs the package, unless that was done. No package's own install script runs."""
        # This file is written last, so it marks a finished install.
        mark = self.folder / "pins"
        pins = f"{self.package} {self.version} {self.resolved_at}\n"
        if mark.exists() and mark.read_text() == pins:
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        if self.npm:
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--before", self.resolved_at]
            _run("npm", "install", "--prefix", self.folder, *options, f"{self.npm}@{self.version}")
        else:
            uv = [sys.executable, "-m", "uv", "--no-cache", "--system-certs"]
            options = ["--only-binary", ":all:", "--compile-bytecode", "--exclude-newer", self.resolved_at]
            _run(*uv, "venv", "--python", sys.executable, self.folder)
            _run(*uv, "pip", "install", "--python", self.folder, *options, f"{self.pypi}=={self.version}")
        mark.write_text(pins)

    def command_line(self, home: Path) -> list[str]:
        """The server's command, behind `env`, so that it gets the same variables wherever it is started."""
        variables = {"PATH": os.environ["PATH"], "HOME": str(home)} | QUIET | self.env
        program = self.folder / ("node_modules/.bin" if self.npm else "bin") / self.command[0]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        words = [word.format(home=home) for word in self.command[1:]]
        return ["env", "-i", *assignments, str(program), *words]

    def sdk(self) -> str:
        """Names the MCP library that was installed with the server."""
        for package, name in NPM_SDKS.items():
            manifest = self.folder / "node_modules" / package / "package.json"
            if manifest.exists():
                return f"{name} {json.loads(manifest.read_text())['version']}"
        for package, name in PYPI_SDKS.items():
            for found in self.folder.glob(f"lib/*/site-packages/{package}-*.dist-info"):
                return f"{name} {found.stem.partition('-')[2]}"
        return "bundled"


def read_servers() -> list[Server]:
    tables = tomllib.loads((FOLDER / "servers.toml").read_text())
    return [Server(name, **table) for name, table in tables.items()]


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require(done.returncode == 0, f"the install failed: {done.stderr[-1000:]}")
