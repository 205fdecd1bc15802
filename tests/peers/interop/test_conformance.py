"""No check of the official suite that a server passes is lost through the gateway."""

import subprocess

import pytest

from harness.conformance import REVISIONS
from harness.programs import PEERS


def conformance(*arguments):
    finished = subprocess.run(
        [PEERS / "conformance", *arguments], stdout=subprocess.PIPE, text=True, timeout=600
    )
    print(finished.stdout)
    return finished


@pytest.mark.parametrize(
    ("server", "revision"),
    [
        ("python1", "2025-11-25"),
        ("python2", "2025-11-25"),
        ("python2", "2026-07-28"),
        ("everything", "2025-11-25"),
    ],
)
def test_nothing_is_lost(upstreams, server, revision):
    assert conformance(upstreams[server], "--requirements", revision).returncode == 0


@pytest.mark.parametrize("server_revision", REVISIONS)
@pytest.mark.parametrize("revision", REVISIONS)
def test_nothing_else_is_lost_through_a_bridge(upstreams, revision, server_revision):
    bridge = ["--bridge"] if revision == server_revision else ["--bridge-to", server_revision]
    assert conformance(*bridge, upstreams["python2"], "--requirements", revision).returncode == 0


def test_a_loss_is_noticed(upstreams, tmp_path):
    policy = tmp_path / "closed.yaml"
    policy.write_text("rules: []")
    finished = conformance("--policy", policy, upstreams["everything"], "--scenario", "resources-subscribe")
    assert finished.returncode == 1
    assert "LOST   resources-subscribe:resources-subscribe" in finished.stdout
