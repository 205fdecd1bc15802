"""The unit, judged by systemd-analyze, and its commands as plain processes."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from support import DEPLOY, UPSTREAM_DEMO, CommandFailed, replaced, run
from testkit.fetch import fetch
from testkit.paths import BINARY, ROOT
from testkit.ports import free_ports
from testkit.process import Process
from testkit.waiting import eventually


@pytest.fixture
def unit(tmp_path):
    substitutions = {"/usr/local/bin/mcp-pep": BINARY, "/etc/mcp-pep": tmp_path}
    file = tmp_path / "mcp-pep.service"
    file.write_text(replaced((DEPLOY / "systemd/mcp-pep.service").read_text(), substitutions))
    return file


def commands(unit, key, pid=0):
    lines = re.findall(rf"(?m)^{key}=(.*)", unit.read_text())
    return [shlex.split(line.replace("$MAINPID", str(pid))) for line in lines]


def system_calls(name):
    """The calls in one of systemd's groups, or the one call of this name."""
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"(?m)^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name))
    return set().union(*map(system_calls, members))


def allowed_system_calls(unit):
    allowed = system_calls("@default")
    for line in re.findall(r"(?m)^SystemCallFilter=(.*)", unit.read_text()):
        calls = set().union(*map(system_calls, line.removeprefix("~").split()))
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def test_a_signing_key_is_added_under_the_units_system_call_filter(unit, tmp_path):
    allowed = allowed_system_calls(unit)
    assert "fchown" not in allowed
    shutil.copy(ROOT / "policies/finance.yaml", tmp_path)
    public, admin, issuer, server = (f"127.0.0.1:{port}" for port in free_ports(4))
    substitutions = {
        "127.0.0.1:8080": public,
        "127.0.0.1:9090": admin,
        "127.0.0.1:8002": server,
        "https://login.example.com": f"http://{issuer}",
        "/var/lib/mcp-pep": tmp_path / "state",
    }
    config = replaced((DEPLOY / "systemd/gateway.yaml").read_text(), substitutions)
    (tmp_path / "gateway.yaml").write_text(config + "    credential: { mint: { alg: RS256 } }\n")

    confined = [sys.executable, ROOT / "tests/deploy/seccomp_exec.py", ",".join(allowed)]
    with Process(confined + commands(unit, "ExecStart")[0], tmp_path / "gateway.log") as gateway:
        gateway.wait_for_event("listening")
        keys = json.loads(fetch(f"http://{public}/.well-known/jwks.json")[1])["keys"]
        assert "RS256" in {key["alg"] for key in keys}


def test_the_unit_is_valid_and_confined(unit):
    # An unknown key is only a warning, so the output counts too.
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verified.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)


def test_reload_checks_before_it_signals(unit, tmp_path):
    config, policy = tmp_path / "gateway.yaml", tmp_path / "finance.yaml"
    shutil.copy(DEPLOY / "systemd/gateway.yaml", config)
    shutil.copy(ROOT / "policies/finance.yaml", policy)
    run(BINARY, "check", "--config", config)
    public, admin, issuer = (f"127.0.0.1:{port}" for port in free_ports(3))
    substitutions = {
        "127.0.0.1:8080": public,
        "127.0.0.1:9090": admin,
        "https://login.example.com": f"http://{issuer}",
        "/var/lib/mcp-pep": tmp_path / "state",
    }
    config.write_text(replaced(config.read_text(), substitutions))

    def reloads():
        return re.findall(r"(?m)^mcp_pep_reloads_total(.*)", fetch(f"http://{admin}/metrics")[1])

    with (
        Process([UPSTREAM_DEMO, "issuer", "--listen", issuer], tmp_path / "issuer.log"),
        Process(commands(unit, "ExecStart")[0], tmp_path / "gateway.log") as gateway,
    ):
        gateway.wait_for_event("listening")

        def reload():
            for command in commands(unit, "ExecReload", gateway.child.pid):
                run(*command)

        policy.write_text("rules: [")
        with pytest.raises(CommandFailed, match=r"finance\.yaml"):
            reload()
        shutil.copy(ROOT / "policies/finance.yaml", policy)
        reload()
        assert eventually(reloads, "a reload") == ['{result="ok"} 1']
