"""Prometheus's own parser reads /metrics."""

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.clients import ClientError
from harness.gateway import open_server
from testkit.waiting import eventually

# A label's value needs escapes for these characters.
RULE = 'no "sums" \\ here'


def test_metrics_parse_after_traffic(start_gateway, upstreams, clients):
    rules = [
        {"name": "echo", "effect": "allow", "tools": ["echo"]},
        {"name": RULE, "effect": "deny", "tools": ["get-sum"]},
    ]
    gateway = start_gateway(
        {"servers": {"demo": open_server(upstreams["python2"]) | {"policy": {"rules": rules}}}}
    )
    client = clients("typescript2")
    with client.connected(gateway.url("demo"), gateway.token("demo")):
        for _ in range(3):
            client.call("echo", message="counted")
        with pytest.raises(ClientError):
            client.call("get-sum", a=1, b=2)

    def total(name, **labels):
        scraped = httpx2.get(f"{gateway.admin_url}/metrics", trust_env=False)
        assert scraped.headers["content-type"].startswith("text/plain; version=0.0.4")
        samples = [
            sample for family in text_string_to_metric_families(scraped.text) for sample in family.samples
        ]
        return sum(
            each.value for each in samples if each.name == name and labels.items() <= each.labels.items()
        )

    calls = "mcp_server_operation_duration_seconds_count"
    eventually(lambda: total(calls, mcp_method_name="tools/call") == 4, "four calls to be counted")
    assert total("mcp_pep_decisions_total", rule="echo") == 3
    assert total("mcp_pep_decisions_total", rule=RULE) == 1
