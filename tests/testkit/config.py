"""The parts of gateway.yaml that every suite needs."""

import json
import shutil
from pathlib import Path

from .encoding import Json
from .issuer import Issuer
from .ports import LOOPBACK
from .workspace import Workspace


def base_config(folder: Path, issuer: Issuer) -> Json:
    """Writes the issuer's key set into `folder`. Returns settings that trust it and take free ports."""
    (folder / "jwks.json").write_text(json.dumps(issuer.key_set()))
    return {
        "listen": f"{LOOPBACK}:0",
        "admin": {"listen": f"{LOOPBACK}:0"},
        "issuers": [{"issuer": issuer.name, "jwks_file": "jwks.json"}],
    }


def pin_definitions(workspace: Workspace, config: Path) -> None:
    """Approves what the servers list now, and writes their lock files."""
    workspace.run("pin", "--yes", "--by", "bench", "--config", config)
    # Pinning made the keys, and the first start is to find an empty state folder.
    shutil.rmtree(config.with_name("state"))
