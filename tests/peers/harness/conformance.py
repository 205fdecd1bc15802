"""Runs the official conformance suite on a server, directly and through the gateway.

Exits 1 if a check that passes directly does not pass through the gateway, and 2 if none passes directly.
What an endpoint leaves out by design is printed with its reason, and does not count.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from harness.gateway import Gateway, open_server
from harness.programs import PEERS
from testkit.encoding import Json
from testkit.process import Process

SUITE = PEERS / "node_modules/.bin/conformance"
REVISIONS = ["2026-07-28", "2025-11-25"]

# By scenario, check id and repeat: a scenario may report one id several times.
Checks = dict[tuple[str, str, int], Json]

# What an endpoint leaves out by design, as patterns of `scenario:check`, each with its reason.
LEFT_OUT_BY_ENDPOINT = {
    "server-sse-multiple-streams:server-sse-streams-functional": "a list comes as JSON, and not as a stream",
}
# The same for translation, by the revision that the gateway speaks to the server.
LEFT_OUT_BY_TRANSLATION = {
    "2025-11-25": {
        "input-required-result-*": "a server with sessions cannot ask a 2026-07-28 client for input",
        "tasks-*": "tasks do not cross revisions",
    },
    "2026-07-28": {
        "server-sse-polling:*": "a 2026-07-28 server's stream cannot be resumed",
    },
}


def run_suite(url: str, selector: list[str], folder: Path) -> Checks:
    command = [SUITE, "server", "--url", url, "--output-dir", folder, *selector]
    # Its exit status says whether the server conforms, which is not the question here.
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    checks: Checks = {}
    for file in sorted(folder.glob("*/checks.json")):
        scenario = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*$", "", file.parent.name)
        repeats = Counter[str]()
        for check in json.loads(file.read_text()):
            if check["status"] != "INFO":
                checks[scenario, check["id"], repeats[check["id"]]] = check
                repeats[check["id"]] += 1
    if not checks:
        print(finished.stdout + finished.stderr, file=sys.stderr)
    return checks


def gateway_config(options: argparse.Namespace) -> Json:
    """The suite calls `tested`, which is the server itself or an endpoint of that one member."""
    server = open_server(options.url)
    if options.policy:
        server["policy"] = options.policy
    if options.bridge_to:
        server["protocol_versions"] = [options.bridge_to]
    if options.bridge or options.bridge_to:
        return {"servers": {"member": server}, "endpoints": {"tested": {"servers": {"member": ""}}}}
    return {"servers": {"tested": server}}


def run_through_gateway(config: Json, selector: list[str], folder: Path) -> Checks:
    with Gateway(folder, config) as gateway:
        command = ["node", PEERS / "harness/shim.js", gateway.public_url]
        with Process(command, folder / "shim.log", os.environ | {"TOKEN": gateway.token("tested")}) as shim:
            origin = f"http://{shim.wait_for_event('listening')['listen']}"
            gateway.reload(gateway.config | {"allowed_origins": [origin]})
            return run_suite(f"{origin}/tested/mcp", selector, folder / "through")


def passed(checks: Checks) -> set[tuple[str, str, int]]:
    return {key for key, check in checks.items() if check["status"] == "SUCCESS"}


def counts(checks: Checks) -> str:
    statuses = Counter(check["status"] for check in checks.values())
    scenarios = {scenario for scenario, *_ in checks}
    failed = {scenario for (scenario, *_), check in checks.items() if check["status"] == "FAILURE"}
    return (
        f"{statuses['SUCCESS']} checks pass, {statuses['FAILURE']} fail, {statuses['WARNING']} warn, "
        f"{statuses['SKIPPED']} skipped; "
        f"{len(scenarios - failed)} of {len(scenarios)} scenarios have no failure"
    )


def left_out_by(options: argparse.Namespace) -> dict[str, str]:
    if options.bridge_to:
        return LEFT_OUT_BY_ENDPOINT | LEFT_OUT_BY_TRANSLATION[options.bridge_to]
    return LEFT_OUT_BY_ENDPOINT if options.bridge else {}


def compare(direct: Checks, through: Checks, left_out: dict[str, str]) -> int:
    """Prints the comparison, and returns the exit status."""
    lost, gained = passed(direct) - passed(through), passed(through) - passed(direct)
    # A check that is reported only when it fails has no passing twin in the direct run.
    failing = {key[0] for key, check in direct.items() if check["status"] == "FAILURE"}
    lost |= {key for key, check in through.items() if check["status"] == "FAILURE" and key[0] not in failing}
    print(f"  direct:  {counts(direct)}\n  through: {counts(through)}")
    for pattern, reason in left_out.items():
        if excused := {key for key in lost if fnmatchcase(f"{key[0]}:{key[1]}", pattern)}:
            print(f"  {len(excused)} left out of {pattern}: {reason}")
            lost -= excused
    print(f"  {len(lost)} lost, {len(gained)} gained")
    for key in sorted(lost):
        check = through.get(key, {"status": "not reached"})
        print(f"  LOST   {key[0]}:{key[1]}: {check['status']} {check.get('errorMessage', '')}")
    for scenario, check_id, _ in sorted(gained):
        print(f"  gained {scenario}:{check_id}")
    if not passed(direct):
        print("  Nothing passes directly, so there is nothing to compare.")
        return 2
    return 1 if lost else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/peers/conformance", description=__doc__)
    parser.add_argument("--policy", type=os.path.abspath, help="a policy file; by default all is allowed")
    parser.add_argument("--bridge", action="store_true", help="go through an endpoint of this one server")
    parser.add_argument(
        "--bridge-to",
        choices=REVISIONS,
        help="the same, and the gateway speaks only this revision to the server",
    )
    parser.add_argument("url", help="the server's MCP endpoint")
    parser.add_argument(
        "selector",
        nargs=argparse.REMAINDER,
        help=f"the suite's own options; by default --requirements for {' and then '.join(REVISIONS)}",
    )
    options = parser.parse_args()
    status = 0
    for selector in (
        [options.selector] if options.selector else [["--requirements", each] for each in REVISIONS]
    ):
        print(*selector, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            direct = run_suite(options.url, selector, Path(folder, "direct"))
            through = run_through_gateway(gateway_config(options), selector, Path(folder))
        status = max(status, compare(direct, through, left_out_by(options)))
    return status


if __name__ == "__main__":
    sys.exit(main())
