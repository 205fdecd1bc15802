"""Sends synthetic traffic through a binary on loopback, for a profile-guided build.

Its policies and calls share nothing with the benchmark's, so the benchmark shows what other traffic gains.
"""

import argparse
import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import server
from client import STATELESS, WITH_SESSIONS, Agent

AGENTS = 24
CALLS_PER_AGENT = 700
QUICK_CALLS_PER_AGENT = 30
START_TIMEOUT_SECONDS = 30


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def token_for(binary: Path, user: str, env: Mapping[str, str]) -> str:
    options = ["--server", "tickets", "--user", user, "--scope", "desk:read", "--scope", "desk:write"]
    return subprocess.check_output([binary, "token", *options], env=env, text=True).strip()


async def until_listening(port: int) -> None:
    while True:
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", port)
        except ConnectionError:
            await asyncio.sleep(0.05)
        else:
            return writer.close()


async def train(binary: Path, calls: int, cpus: set[int], is_traced: bool) -> None:
    upstream = await asyncio.start_server(server.serve, "127.0.0.1", 0)
    origin = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
    port = free_port()
    env = {"GATEWAY_PORT": str(port), "UPSTREAM": f"{origin}/mcp"}
    if is_traced:
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = origin
    tokens = [token_for(binary, f"user-{number}", env) for number in range(AGENTS)]
    gateway = await asyncio.create_subprocess_exec(
        binary, "run", env=env, preexec_fn=lambda: os.sched_setaffinity(0, cpus)
    )
    try:
        await asyncio.wait_for(until_listening(port), START_TIMEOUT_SECONDS)
        runs = []
        for number, token in enumerate(tokens):
            version = WITH_SESSIONS if number % 3 == 0 else STATELESS
            runs.append(Agent(port, token, version).run(calls, seed=number))
        await asyncio.gather(*runs)
    finally:
        # The binary writes its profile as it exits.
        gateway.terminate()
        await gateway.wait()
        upstream.close()


def main() -> None:
    parser = argparse.ArgumentParser("release/training", description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--quick", action="store_true", help="few calls, to try the script")
    options = parser.parse_args()
    binary = options.binary.resolve()
    calls = QUICK_CALLS_PER_AGENT if options.quick else CALLS_PER_AGENT
    all_cpus = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        for file in Path(__file__).parent.glob("*.yaml"):
            shutil.copy(file, folder)
        os.chdir(folder)
        key_options = ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"]
        subprocess.run(["openssl", "genpkey", *key_options, "-out", "dev.pem"], check=True)
        # On one CPU the gateway uses another scheduler.
        asyncio.run(train(binary, calls, {min(all_cpus)}, is_traced=False))
        asyncio.run(train(binary, calls, all_cpus, is_traced=False))
        asyncio.run(train(binary, calls, all_cpus, is_traced=True))


main()
