"""Has the released binary make state on each store, and checks that the new binary carries on from it."""

import argparse
import subprocess
import sys
from http.client import HTTPException
from pathlib import Path

from testkit.cli import executable, exit_on_signals, require_tools
from testkit.errors import Fault
from testkit.paths import BINARY, ROOT
from testkit.workspace import Workspace

from .checks import CHECKS
from .deployment import Deployment
from .losses import LOSSES

STORES = ["SQLite", "Redis"]
# An answer of another shape raises a KeyError or a ValueError.
FAILURES = (Fault, OSError, HTTPException, KeyError, ValueError)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/upgrade/run", description=__doc__)
    parser.add_argument(
        "--old", type=Path, metavar="PATH", help="the released binary; default: build it from git history"
    )
    parser.add_argument(
        "--new",
        type=Path,
        metavar="PATH",
        default=BINARY,
        help="default: MCP_PEP, or else target/debug/mcp-pep",
    )
    parser.add_argument("--lose", choices=LOSSES, help="lose this between the two, to see checks fail")
    return parser.parse_args()


def build_release() -> Path:
    script = ROOT / "tests/upgrade/build-release"
    build = subprocess.run([script], stdout=subprocess.PIPE, text=True, check=False)
    if build.returncode:
        sys.exit(build.returncode)
    return Path(build.stdout.strip())


def upgrade(store: str, old_binary: Path, new_binary: Path, loss: str | None) -> int:
    """Prints each check's result, and returns how many passed."""
    passed = 0
    with Workspace(old_binary) as workspace:
        deployment = Deployment(workspace, has_redis=store == "Redis")
        with deployment.served_by(old_binary) as old:
            checks = [check(old) for check in CHECKS]
        if loss:
            LOSSES[loss](deployment)
        with deployment.served_by(new_binary) as new:
            for check in checks:
                try:
                    check.verify(new)
                except FAILURES as failure:
                    print(f"FAILED  {store}: {check.title}\n        {describe(failure)}")
                else:
                    print(f"ok      {store}: {check.title}")
                    passed += 1
    return passed


def describe(failure: Exception) -> str:
    return f"{type(failure).__name__}: {failure}".strip()


def main() -> int:
    options = parse_options()
    require_tools(["redis-server"])
    exit_on_signals()
    new_binary = executable(options.new)
    old_binary = executable(options.old or build_release())
    passed = 0
    for store in STORES:
        try:
            passed += upgrade(store, old_binary, new_binary, options.lose)
        except FAILURES as failure:
            print(f"FAILED  {store}: no check could run\n        {describe(failure)}")
    failed = len(STORES) * len(CHECKS) - passed
    print(f"upgrade: {passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
