"""Memory, as ever more agents call once each."""

from rig import issuer
from rig.case import Case, policy
from rig.gateway import Gateway
from rig.load import Wrk
from rig.nginx import Upstream
from rig.report import Figure
from rig.usage import rss_mib
from testkit.client import bearer
from testkit.expect import Expect
from testkit.workspace import Workspace

STEPS = 10
# The token cache is full well before this step. From there on, memory may grow by a tenth.
SETTLED_STEP = 3
MAX_GROWTH = 1.1


def many_agents(workspace: Workspace, is_quick: bool) -> list[Figure]:
    agents, token_cache = (2000, "512KiB") if is_quick else (100_000, "32MiB")
    # At this rate, every agent's bucket is still in use at the end.
    case = Case(policy=policy(rate="100/day"), config={"limits": {"token_cache": token_cache}}, workers=2)
    gateway = Gateway(workspace, case, Upstream(workspace, case).client.port)
    callers = [bearer(token) for token in issuer.tokens(agents)]
    step, rss = agents // STEPS, {0: rss_mib(gateway.process)}
    for seen in range(step, agents + 1, step):
        Wrk(
            workspace, gateway.client, [(case.request, Expect(case.answer))], callers[seen - step : seen]
        ).run(calls=step)
        rss[seen] = rss_mib(gateway.process)
    gateway.require_clean_log()
    settled = step * SETTLED_STEP
    note = f"MiB at the start and after each {step:,}: " + ", ".join(f"{mib:.0f}" for mib in rss.values())
    title = f"Memory after {agents:,} agents, against {settled:,}"
    return [Figure(title, rss[agents] / rss[settled], "×", MAX_GROWTH, note=note, samples={"rss_mib": rss})]
