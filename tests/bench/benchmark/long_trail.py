"""The console's pages and `audit report`, on a synthetic trail of ten million records."""

import html
import json
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from rig import issuer
from rig.case import Case
from rig.console import ConsoleVisitor
from rig.raw_http import raw_request
from rig.report import Figure
from rig.synthetic_trail import RARE_AGENT, write_trail
from rig.usage import peak_rss_mib
from testkit.errors import require
from testkit.issuer import user_name
from testkit.openid_provider import OpenIdProvider
from testkit.workspace import Workspace

from .latency import call_microseconds
from .row import Row
from .testbed import Testbed
from .trail import timed_audit_command

RECORDS = int(os.environ.get("MCP_PEP_BENCH_RECORDS", 10_000_000))
QUICK_RECORDS = 5000
MAX_PAGE_SECONDS = 1
MAX_REPORT_SECONDS = 30
MAX_REPORT_MIB = 128
MAX_ADDED_MS = 1
MAX_COUNTING_SECONDS = 600
STILL_COUNTING = "Still counting"
# No agent has this name, so a search for it reads for as long as it may.
FRUITLESS_SEARCH = "/console/decisions?q=agent-of-no-call"

# Each page's title, its address below /console, and a text that it must have.
PAGES = [
    ("decisions", "/decisions", "Allowed, succeeded"),
    ("refusals", "/decisions?decision=deny", "Policy denied"),
    ("decisions of 12 hours ago", "/decisions?until=12h", "Allowed, succeeded"),
    ("a search by a part of a name", "/decisions?q=GENT-000777", "<h1>Decisions"),
    ("a search that finds nothing", "/decisions?q=agent-of-no-call", "No decision"),
    ("history", "/history", "retired-"),
    ("own activity", "/me", "Allowed, succeeded"),
    ("overview of an hour", "/overview?range=hour", "Busiest agents"),
]


def _testbed(workspace: Workspace, row: Row, provider: OpenIdProvider) -> Testbed:
    name = provider.issuer.name
    config = {
        "issuers": [{"issuer": issuer.ISSUER, "jwks_file": "jwks.json"}, {"issuer": name}],
        "console": {"issuer": name, "client_id": "console"},
    }
    return Testbed(workspace, row, Case(config=config, server={"issuers": [issuer.ISSUER, name]}))


def _first_views(visitor: ConsoleVisitor, note: str) -> list[Figure]:
    figures = []
    for title, path, text in PAGES:
        seconds, page = visitor.view(f"/console{path}")
        require(text in page, f"{path} lacks {text!r}")
        figures.append(Figure(f"First view: {title}", seconds, "s", MAX_PAGE_SECONDS, note=note))
    return figures


def _overview(visitor: ConsoleVisitor, refused: int) -> list[Figure]:
    started = time.perf_counter()
    first_seconds, page = visitor.view("/console/overview")
    while STILL_COUNTING in page:
        require(time.perf_counter() - started < MAX_COUNTING_SECONDS, "the overview never finished")
        time.sleep(1)
        _, page = visitor.view("/console/overview")
    counting_seconds = time.perf_counter() - started
    require(f"<b>{refused:,}</b>" in page, f"the overview does not count {refused:,} refusals")
    later_seconds, _ = visitor.view("/console/overview")
    return [
        Figure("First view: overview of a day", first_seconds, "s", MAX_PAGE_SECONDS),
        Figure("Overview of a day, until all is counted", counting_seconds, "s"),
        Figure("Overview of a day, afterwards", later_seconds, "s", MAX_PAGE_SECONDS),
    ]


def _search_to_the_start(visitor: ConsoleVisitor) -> Figure:
    seconds, page = visitor.view(f"/console/decisions?q={RARE_AGENT}")
    pages = 1
    while f"<bdi>{RARE_AGENT}</bdi>" not in page:
        links = re.findall(r'rel="next" href="([^"]+)"', page)
        require(links, "the search missed the oldest call")
        more_seconds, page = visitor.view(html.unescape(links[0]))
        seconds, pages = seconds + more_seconds, pages + 1
    return Figure("A search that finds only the oldest call", seconds, "s", note=f"in {pages} views")


def _added_latency(testbed: Testbed, visitor: ConsoleVisitor, row: Row) -> list[Figure]:
    requests = [raw_request(testbed.case.request, caller) for caller in testbed.callers]
    measure = (testbed.gateway.client.port, requests, testbed.case.answer, row.seconds)
    alone = quantiles(call_microseconds(*measure), n=100)
    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(call_microseconds, *measure)
        while not calls.done():
            visitor.view(FRUITLESS_SEARCH)
    beside = quantiles(calls.result(), n=100)

    def figure(percentile: int) -> Figure:
        before, after = alone[percentile - 1] / 1e3, beside[percentile - 1] / 1e3
        title = f"Added to a call by searches without pause, p{percentile}"
        note = f"{before:.2f} ms alone, {after:.2f} ms beside them on the same core"
        return Figure(title, max(0, after - before), "ms", MAX_ADDED_MS, note=note)

    return [figure(50), figure(99)]


def _report(workspace: Workspace, testbed: Testbed, counts: Counter[str], note: str) -> list[Figure]:
    seconds, mebibytes, output = timed_audit_command(workspace, testbed.gateway.config, ["report"])
    with output.open() as lines:
        refused = sum(row["refused"] for row in map(json.loads, lines) if row["section"] == "refusals")
    require(refused == counts["refused"], f"the report has {refused:,} of {counts['refused']:,} refusals")
    return [
        Figure("`audit report`: time", seconds, "s", MAX_REPORT_SECONDS, note=f"{note}, on one core"),
        Figure("`audit report`: peak memory", mebibytes, "MiB", MAX_REPORT_MIB),
    ]


def long_trail(workspace: Workspace, row: Row) -> list[Figure]:
    provider = OpenIdProvider(workspace)
    testbed = _testbed(workspace, row, provider)
    records = QUICK_RECORDS if row.quick else RECORDS
    counts = write_trail(testbed.gateway.config.with_name("state"), records, provider.issuer.name)
    # Otherwise the gateway's own syncs would wait behind the writing of these files.
    os.sync()
    note = f"{records:,} records"
    port = testbed.gateway.client.port
    visitor = ConsoleVisitor(port, provider, sub=user_name(7), roles=["mcp-pep-admin"])
    figures = [
        *_first_views(visitor, note),
        *_overview(visitor, counts["refused"]),
        _search_to_the_start(visitor),
        *_added_latency(testbed, visitor, row),
        Figure("The gateway's peak memory over these views", peak_rss_mib(testbed.gateway.process), "MiB"),
    ]
    testbed.gateway.process.stop()
    return [*figures, *_report(workspace, testbed, counts, note)]
