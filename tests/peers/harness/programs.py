"""Where the peers' programs are."""

from testkit.paths import ROOT
from testkit.process import Command

PEERS = ROOT / "tests/peers"


def python(venv: str, script: str) -> Command:
    return [PEERS / "installed" / venv / "bin/python", PEERS / script]
