"""The console's queue and budgets, with 10,000 waiting requests and 100,000 accounts in the store."""

import html
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from statistics import quantiles

from rig import issuer
from rig.console import ConsoleVisitor
from rig.load import Wrk
from rig.payloads import call
from rig.raw_http import raw_request
from rig.report import Figure
from rig.usage import peak_rss_mib
from testkit.client import Connection
from testkit.errors import require
from testkit.expect import Expect
from testkit.messages import tool_call
from testkit.openid_provider import OpenIdProvider
from testkit.workspace import Workspace

from .latency import call_microseconds
from .row import Row
from .testbed import Testbed

# 1,000 callers each leave 10 requests waiting, and open an account for each of 100 tools.
REQUESTS_PER_CALLER = 10
ACCOUNTS_PER_CALLER = 100
MAX_PAGE_SECONDS = 1
MAX_RANKING_SECONDS = 120
# The most that a call may take longer, in milliseconds, at each percentile.
MAX_ADDED_MS = {50: 0.25, 99: 5}
# An open queue asks for changes at most this often.
REFRESH_SECONDS = 3
STILL_READING = "still being read"
FULLEST_AMOUNT = 900_000_000
POLICY = """
rules:
  - { name: pay, effect: allow, tools: ["*"] }
  - name: large-transfers
    effect: require_approval
    tools: [transfer]
    when: { args.amount: { gt: 1000 } }
    message: A large transfer needs a manager.
    approvers: { roles: [manager] }
    expires: 24h
budgets:
  - { name: daily, tools: ["*"], sum: args.amount, max: 1_000_000_000, window: 24h, per: [user, tool] }
"""


def _fill(workspace: Workspace, testbed: Testbed) -> None:
    client, callers = testbed.gateway.client, testbed.callers
    answered = Expect(testbed.case.answer)
    for tool in range(ACCOUNTS_PER_CALLER):
        request = call(tool, amount=tool + 1)
        Wrk(workspace, client, [(request, answered)], callers).run(calls=len(callers))
    connection = Connection(client.port)
    workspace.callback(connection.close)
    connection.post(call(0, amount=FULLEST_AMOUNT), callers[-1], answered)
    for number in range(REQUESTS_PER_CALLER):
        request = tool_call("transfer", {"amount": 2000 + number, "supplier": "S-1042"})
        for caller in callers:
            _, body = connection.send(request, caller)
            require(b"approval_pending" in body, f"a call was not held: {body[:300]!r}")


def _text(page: str) -> str:
    return re.sub(r"<[^>]*>", "", page.partition("<main>")[2])


def _first_view(visitor: ConsoleVisitor, title: str, url: str, text: str) -> tuple[Figure, str]:
    seconds, page = visitor.view(url)
    require(text in _text(page), f"{url} lacks {text!r}")
    return Figure(f"first view of {title}", seconds, "s", MAX_PAGE_SECONDS), page


def _queue(visitor: ConsoleVisitor, waiting: int) -> list[Figure]:
    first, page = _first_view(visitor, "the queue", "/console", f"{waiting:,} calls are waiting")
    next_url = html.unescape(re.findall(r'rel="next" href="([^"]+)"', page)[0])
    request_url = re.findall(r'href="([^"]+)">Open its page', page)[0]
    views = [
        ("its second page", next_url, "51 to 100"),
        ("a filtered queue", "/console?q=USER-000007", "user-000007"),
        ("one request", request_url, "A large transfer needs a manager."),
        ("the blocks", "/console/blocks", "Nobody is blocked."),
    ]
    return [first, *(_first_view(visitor, *view)[0] for view in views)]


def _budgets(visitor: ConsoleVisitor, accounts: int) -> list[Figure]:
    started = time.perf_counter()
    first, page = _first_view(visitor, "the budgets", "/console/budgets", "daily on finance")
    covered = re.findall(r"covers ([\d,]+) of them", _text(page)) or ["all"]
    while STILL_READING in page:
        require(time.perf_counter() - started < MAX_RANKING_SECONDS, "the ranking never ended")
        _, page = visitor.view("/console/budgets")
    ranked = Figure("until every account is ranked", time.perf_counter() - started, "s")
    require(f"1 to 50 of {accounts:,}" in _text(page), f"the page does not count {accounts:,} accounts")
    fullest = re.findall(r'<progress value="(\d+)', page)[0]
    require(int(fullest) >= FULLEST_AMOUNT, f"the first account has spent only {fullest}")
    filtered, _ = _first_view(visitor, "filtered budgets", "/console/budgets?q=user-000007", "of 100")
    return [replace(first, note=f"it covers {covered[0]} of {accounts:,} accounts"), ranked, filtered]


def _added_latency(testbed: Testbed, visitor: ConsoleVisitor, row: Row) -> list[Figure]:
    """Times calls that charge a budget, since those share the store with the pages."""
    requests = [raw_request(testbed.case.request, caller) for caller in testbed.callers]
    measure = (testbed.gateway.client.port, requests, testbed.case.answer, row.seconds)

    def percentiles(title: str, url: str | None) -> list[float]:
        # A reload drops the last ranking. The calls alone get one too, so that all start alike.
        testbed.gateway.reload(f"{POLICY}# {title}\n")
        with ThreadPoolExecutor(1) as pool:
            calls = pool.submit(call_microseconds, *measure)
            while url and not calls.done():
                visitor.view(url)
                wait([calls], REFRESH_SECONDS)
        return quantiles(calls.result(), n=100)

    alone = percentiles("no page", None)
    figures = []
    for title, url in [("an open queue", "/console"), ("a ranking of the accounts", "/console/budgets")]:
        beside = percentiles(title, url)
        for percentile, target in MAX_ADDED_MS.items():
            before, after = alone[percentile - 1] / 1e3, beside[percentile - 1] / 1e3
            note = f"{before:.2f} ms alone, {after:.2f} ms beside it on the same core"
            name = f"added to a call by {title}, p{percentile}"
            figures.append(Figure(name, max(0, after - before), "ms", target, note=note))
    return figures


def full_store(workspace: Workspace, row: Row) -> list[Figure]:
    provider = OpenIdProvider(workspace)
    name = provider.issuer.name
    config = {
        "issuers": [{"issuer": issuer.ISSUER, "jwks_file": "jwks.json"}, {"issuer": name}],
        "console": {"issuer": name, "client_id": "console"},
    }
    case = replace(row.case(), policy=POLICY, config=config, server={"issuers": [issuer.ISSUER]})
    testbed = Testbed(workspace, row, case)
    _fill(workspace, testbed)
    callers = len(testbed.callers)
    port = testbed.gateway.client.port
    visitor = ConsoleVisitor(port, provider, sub="synthetic-manager", roles=["manager", "mcp-pep-admin"])
    figures = [
        *_queue(visitor, callers * REQUESTS_PER_CALLER),
        *_budgets(visitor, callers * ACCOUNTS_PER_CALLER),
        *_added_latency(testbed, visitor, row),
        Figure("the gateway's peak memory", peak_rss_mib(testbed.gateway.process), "MiB"),
    ]
    return [replace(figure, title=f"{row.title}: {figure.title}") for figure in figures]
