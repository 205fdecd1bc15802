import json
import os
import select
import socket

import pytest

GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


@pytest.fixture
def environment(tmp_path):
    """All of a client's environment. Any address but 127.0.0.2 leads to a proxy that must stay unused."""
    home = tmp_path / "home"
    (home / ".gemini").mkdir(parents=True)
    (home / ".gemini/settings.json").write_text(json.dumps(GEMINI_SETTINGS))
    (home / "project").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy_url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        yield {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "HTTP_PROXY": proxy_url,
            "HTTPS_PROXY": proxy_url,
            "NO_PROXY": "127.0.0.2",
            "NO_COLOR": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
            # Gemini CLI connects to no server from a folder that its user has not trusted.
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        was_called, _, _ = select.select([proxy], [], [], 0)
        assert not was_called, "a client tried to reach something besides the gateway"
