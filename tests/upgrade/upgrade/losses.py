"""Ways to lose state between the two binaries, which show that each check can fail."""

import json
import shutil

from .deployment import Deployment


def _lose_store(deployment: Deployment) -> None:
    if deployment.redis:
        deployment.redis.empty()
    for file in deployment.state.glob("store.sqlite*"):
        file.unlink()


def _lose_keys(deployment: Deployment) -> None:
    (deployment.state / "keys.json").unlink()


def _lose_trail(deployment: Deployment) -> None:
    shutil.rmtree(deployment.state / "audit")


def _lose_pins(deployment: Deployment) -> None:
    """A gateway does not start without its lock file, so this removes the setting that names the file."""
    config = json.loads(deployment.config.read_text())
    for server in config["servers"].values():
        del server["pins"]
    deployment.config.write_text(json.dumps(config))


LOSSES = {"store": _lose_store, "keys": _lose_keys, "trail": _lose_trail, "pins": _lose_pins}
