"""docs/guides/upgrading.md, from the released binary to this one and back."""

import os
import shutil
from pathlib import Path

import pytest

from testkit.paths import BINARY, ROOT
from testkit.waiting import eventually


@pytest.fixture
def released():
    """The binary that MCP_PEP_OLD names, or else the one that the upgrade test has built."""
    if named := os.environ.get("MCP_PEP_OLD"):
        return Path(named)
    # It cannot be built from here, because the guides run with no network.
    built = list((ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).glob("upgrade/*/bin/mcp-pep"))
    assert built, "run tests/upgrade/build-release first, or name the released binary in MCP_PEP_OLD"
    return max(built, key=lambda path: path.stat().st_mtime)


def assert_served_by(guide, binary):
    guide.sh(f'cmp "/proc/$GATEWAY/exe" "{binary}"')


def test_the_guide(guide, released):
    # npm can keep a second release of a package only under another name.
    guide.substitute(
        "@modelcontextprotocol/server-filesystem@2026.7.4", "server-filesystem-previous@2026.7.4"
    )
    (guide.home / "Downloads").mkdir()
    (guide.home / "Downloads/mcp-pep").symlink_to(BINARY)
    installed = guide.home / "installed"
    installed.mkdir()
    shutil.copy(released, installed / "mcp-pep")
    guide.sh(f'PATH="{installed}:$PATH"')

    guide.run_until("4. Replace the binary and restart")
    assert_served_by(guide, released)
    guide.run_until("6. Roll back if you must")
    assert_served_by(guide, BINARY)
    guide.run_through("install ../backup/mcp-pep")
    assert_served_by(guide, released)
    guide.run_until("Stop the practice gateway")
    assert_served_by(guide, BINARY)
    guide.run()

    # The guide never needs its backup, so this shows that a gateway could start from it.
    guide.sh('wait "$GATEWAY"; cd ../backup/gateway; ../mcp-pep run 2>restored.log &')
    eventually(lambda: "listening" in guide.sh("cat restored.log || true"), "the restored gateway")
    assert "retired-agent" in guide.sh("mcp-pep block")
    guide.sh('../mcp-pep audit verify --head "$(cat ../audit.head)"')
