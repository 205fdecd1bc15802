"""Allowed and refused calls, mixed on every connection, while the policy is replaced again and again."""

from rig import issuer
from rig.case import MAX_AMOUNT, Case, policy
from rig.gateway import Gateway
from rig.load import Wrk
from rig.nginx import Upstream
from rig.payloads import call, text_result, tool_name
from rig.report import Figure
from rig.usage import peak_rss_mib
from testkit.client import bearer
from testkit.errors import require
from testkit.expect import Expect, refusal
from testkit.messages import Request
from testkit.workspace import Workspace

CONNECTIONS = 16
# No call of the load names this tool. Each reload grants or withdraws it.
FLIPPED_TOOL = 1001
FLIPPED_RULE = f"  - {{ name: flipped, effect: allow, tools: [{tool_name(FLIPPED_TOOL)}] }}\n"
ADMIN_TOOL = 1003
POLICY = (
    policy() + f"  - {{ name: admin, effect: allow, tools: [{tool_name(ADMIN_TOOL)}], scopes: [admin] }}\n"
)


def _allowed(tool: int) -> tuple[Request, Expect]:
    """The upstream answers with the tool's name as the id, so an answer to another call would show."""
    return call(tool, call_id=tool_name(tool)), Expect(text_result(call_id=tool_name(tool)))


def _mix() -> list[tuple[Request, Expect]]:
    refused = [
        (call(amount=25 * MAX_AMOUNT), refusal("policy_denied")),
        (call(tool=43), refusal("policy_denied")),
        (call(amount="250"), refusal("invalid_arguments")),
        (call(tool=ADMIN_TOOL), refusal("insufficient_scope", 403)),
    ]
    return [_allowed(tool) for tool in range(0, 48, 2)] + refused * 3


def calls_during_reloads(workspace: Workspace, is_quick: bool) -> list[Figure]:
    calls, reloads, agents = (2000, 4, 50) if is_quick else (1_000_000, 100, 1000)
    case = Case(answer=text_result(call_id="$http_mcp_name"), policy=POLICY, workers=2)
    gateway = Gateway(workspace, case, Upstream(workspace, case).client.port)
    callers = [bearer(token) for token in issuer.tokens(agents)]
    load = Wrk(workspace, gateway.client, _mix(), callers, CONNECTIONS)
    wrk = load.start(shuffled=True)

    def wait_for_calls(count: int) -> None:
        wrk.wait_for(
            f"{count} calls", lambda: gateway.metric("mcp_pep_decisions_total") >= count, interval=0.05
        )

    for number in range(1, reloads + 1):
        wait_for_calls(calls * number // (reloads + 1))
        is_granted = number % 2 == 1
        gateway.reload(POLICY + FLIPPED_RULE * is_granted)
        probe, granted = _allowed(FLIPPED_TOOL)
        gateway.client.post(probe, callers[0], granted if is_granted else refusal("policy_denied"))
    wait_for_calls(calls + reloads + CONNECTIONS)
    outcome = load.stop(wrk)
    require(outcome.calls >= calls, f"only {outcome.calls} calls were answered")
    gateway.require_clean_log()
    note = (
        f"in {outcome.seconds:.0f} s, a third of them refused; slowest {outcome.slowest_ms:.0f} ms; "
        f"peak {peak_rss_mib(gateway.process):.0f} MiB; each reload changed a verdict"
    )
    title = f"Wrong or lost answers in {outcome.calls:,} calls, with {reloads} reloads"
    return [Figure(title, outcome.faults, target=0, note=outcome.example or note)]
