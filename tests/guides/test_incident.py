"""docs/guides/incident.md. Beyond the output that it shows, the leaked keys must really be out of use."""

import json

from testkit.fetch import fetch_json
from testkit.waiting import eventually


def published_key_ids():
    return {key["kid"] for key in fetch_json("http://127.0.0.1:8080/.well-known/jwks.json")["keys"]}


def test_the_guide(guide):
    guide.run_until("6. Replace the leaked keys")
    leaked = json.loads((guide.home / "drill/shared/backup/keys.json").read_text())
    leaked_ids = published_key_ids()
    keys_file = guide.folder / "state/keys.json"
    assert leaked["signing"][0]["key"] in keys_file.read_text()

    guide.run_until("7. Close the hole, and let the agent back in")
    for private in (leaked["signing"][0]["key"], leaked["audit"]):
        assert private not in keys_file.read_text()
    assert keys_file.stat().st_mode & 0o777 == 0o600
    eventually(lambda: published_key_ids().isdisjoint(leaked_ids), "the leaked key to leave the key set")
    assert len(published_key_ids()) == 1

    guide.run()
