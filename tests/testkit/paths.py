"""Where the repository and the binary under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("MCP_PEP") or ROOT / "target/debug/mcp-pep")
