"""The unit, judged by systemd-analyze, and its commands as plain processes."""

import re
import shlex
import shutil
import subprocess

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
