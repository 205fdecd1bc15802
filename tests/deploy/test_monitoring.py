"""A real Prometheus scrapes a real gateway: every panel has data, and every alert meets its trouble."""

import json
import re
import shutil
import signal
import time

import pytest

from stack import FULL, Stack
from support import DEPLOY, replaced, run
from testkit.fetch import fetch
from testkit.paths import BINARY
from testkit.waiting import eventually

DASHBOARD = (DEPLOY / "monitoring/dashboard.json").read_text()
ALERTS = (DEPLOY / "monitoring/alerts.yaml").read_text()
DISK_ALERT = "McpPepAuditDiskFilling"
WITHHOLD = "{ name: approved-only, tools: [list_invoices], require: { result.approved: { exists: true } } }"


def alerts(stack):
    return {alert["labels"]["alertname"] for alert in stack.query_prometheus("alerts")["alerts"]}


def reload(stack, outcome):
    gateway = stack.processes["gateway"]
    count = re.compile(rf'mcp_pep_reloads_total{{result="{outcome}"}} \d+')
    before = count.findall(metrics())
    gateway.child.send_signal(signal.SIGHUP)
    gateway.wait_for("it reloaded", lambda: count.findall(metrics()) != before)


def metrics():
    return fetch("http://127.0.0.1:9090/metrics")[1]


def series_of_the_last_minutes(stack, query):
    now = time.time()
    return stack.query_prometheus("query_range", query=query, start=now - 300, end=now, step="200ms")[
        "result"
    ]


def pin_and_forget_a_tool(stack):
    with stack.config.open("a") as config:
        config.write("    pins: finance.lock.json\n")
    run(BINARY, "pin", "--config", stack.config, "--server", "finance", "--yes")
    file = stack.folder / "finance.lock.json"
    lock = json.loads(file.read_text())
    lock["tools"]["list_payments"]["description"] = "What it once said."
    file.write_text(json.dumps(lock))


def expect(stack, alert, meanwhile=lambda: None):
    def is_raised():
        meanwhile()
        time.sleep(0.2)
        return alert in alerts(stack)

    eventually(is_raised, alert)
    return alert


@pytest.fixture(scope="module")
def stack_after_failures(tmp_path_factory):
    """A stack that was healthy and then met each trouble, and the alerts that each one raised."""
    with Stack(tmp_path_factory.mktemp("stack"), *FULL) as stack:
        folder, policy = stack.folder, stack.folder / "policies/finance.yaml"
        (folder / "teams").mkdir()
        extras = {"issuers:": "servers_dir: teams\nissuers:", ":9000\n": ":9000\n    refresh: 1s\n"}
        stack.config.write_text(replaced(stack.config.read_text(), extras))
        policy.write_text(policy.read_text().replace("60/min", "60000/min"))
        stack.services["gateway"]["environment"]["OTEL_TRACES_EXPORTER"] = "none"
        # With the issuer up first, no key fetch fails.
        stack.start("issuer")
        eventually(lambda: fetch("http://127.0.0.1:9000/jwks")[0] == 200, "the issuer")
        stack.up()
        stack.start_prometheus()

        def has_rates():
            assert "payment_id" in stack.pay(1)
            assert "policy_denied" in stack.pay(2_000_000)
            time.sleep(0.2)
            return stack.query_prometheus("query", query="rate(mcp_pep_decisions_total[1m]) > 0")["result"]

        eventually(has_rates, "two scrapes")
        eventually(lambda: not alerts(stack), "a healthy gateway to raise no alert")

        # The invoices give a label, after which only a supplier from the list of payments is paid.
        assert "Synthetic Supplies" in stack.call("list_payments")
        assert "S********-****-****" in stack.call("list_invoices")
        assert "unauthenticated" in fetch("http://127.0.0.1:8080/all/mcp")[1]
        policy.write_text(policy.read_text().replace("results:\n", f"results:\n  - {WITHHOLD}\n"))
        stack.config.write_text(stack.config.read_text().replace("${FINANCE_MODE:-enforce}", "observe"))
        reload(stack, "ok")
        raised = {expect(stack, "McpPepNotEnforcing")}
        assert "payment_id" in stack.pay(20_000)

        stack.config.write_text(stack.config.read_text().replace("mode: observe", "mode: enforce"))
        pin_and_forget_a_tool(stack)
        (folder / "teams/broken.yaml").write_text("url: [")
        reload(stack, "ok")
        raised.add(expect(stack, "McpPepResultsWithheld", lambda: stack.call("list_invoices")))
        raised.add(expect(stack, "McpPepDefinitionChanged", lambda: stack.call("list_payments")))
        raised.add(expect(stack, "McpPepTeamFileBroken"))
        stack.processes["finance"].kill()
        raised.add(expect(stack, "McpPepUpstreamFailing", lambda: stack.pay(1)))
        raised.add(expect(stack, "McpPepServerDown"))
        stack.processes["cerbos"].kill()
        raised.add(expect(stack, "McpPepAuthorizerUnavailable", lambda: stack.pay(1)))
        policy.write_text("rules: [")
        reload(stack, "error")
        raised.add(expect(stack, "McpPepChangeNotLoaded"))
        stack.processes["issuer"].kill()
        raised.add(expect(stack, "McpPepIssuerUnreachable"))
        run("valkey-cli", "-p", "6379", "CONFIG", "SET", "appendonly", "no")
        raised.add(expect(stack, "McpPepStoreNotDurable"))
        run("valkey-cli", "-p", "6379", "FLUSHALL")
        raised.add(expect(stack, "McpPepStoreLost"))
        stack.processes["valkey"].kill()
        raised.add(expect(stack, "McpPepStoreDown"))

        max((folder / "state/audit").glob("*.jsonl")).unlink()
        raised.add(expect(stack, "McpPepAuditFileDisplaced"))

        def make_trail_unwritable():
            shutil.rmtree(folder / "state/audit", ignore_errors=True)
            (folder / "state/audit").touch()
            stack.pay(1)

        raised.add(expect(stack, "McpPepAuditTrailUnwritable", make_trail_unwritable))
        raised.add(expect(stack, "McpPepNotReady"))
        yield stack, raised


def test_every_metric_that_is_named_is_served(stack_after_failures):
    stack, _ = stack_after_failures
    named = set(re.findall(r"\bmcp_(?:pep|server|client)_\w+", DASHBOARD + ALERTS))
    assert named
    assert named - set(stack.query_prometheus("label/__name__/values")) == set()


def test_every_panel_has_data_with_the_labels_of_its_legend(stack_after_failures):
    stack, _ = stack_after_failures
    for panel in json.loads(DASHBOARD)["panels"]:
        for target in panel["targets"]:
            query = replaced(target["expr"], {"$server": ".*", "$__rate_interval": "5m"})
            found = eventually(lambda query=query: series_of_the_last_minutes(stack, query), query)
            labels = {label for series in found for label in series["metric"]}
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels, query


def test_the_dashboards_menu_has_servers_and_endpoints(stack_after_failures):
    stack, _ = stack_after_failures
    menu = json.loads(DASHBOARD)["templating"]["list"][1]["query"]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", menu).groups()
    names = stack.query_prometheus(f"label/{label}/values", **{"match[]": selector})
    assert names == ["all", "finance", "health", "personal"]


def test_the_alert_on_free_space(tmp_path):
    """A disk cannot be filled here, so this alert meets made-up series."""
    series = {"roomy": f"{2**40}x500", "nearly-full": f"{2**20}x500", "filling": f"{2**34}-{2**24}x500"}
    gauge = "mcp_pep_audit_free_bytes"
    firing = 'alertstate="firing",severity="warning"'
    expected = [
        {
            "labels": f'ALERTS{{alertname="{DISK_ALERT}",instance="{name}",{firing}}}',
            "value": 1,
        }
        for name in ("nearly-full", "filling")
    ]
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'{gauge}{{instance="{name}"}}', "values": values} for name, values in series.items()
        ],
        "promql_expr_test": [
            {"expr": f'ALERTS{{alertname="{DISK_ALERT}"}}', "eval_time": "7h", "exp_samples": expected}
        ],
    }
    rules = tmp_path / "test.yaml"
    rules.write_text(json.dumps({"rule_files": [str(DEPLOY / "monitoring/alerts.yaml")], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", rules)


# Last, since it stops the gateway.
def test_every_alert_is_raised_by_its_trouble(stack_after_failures):
    stack, raised = stack_after_failures
    assert "McpPepDown" not in alerts(stack)
    stack.processes["gateway"].kill()
    assert raised | {DISK_ALERT, expect(stack, "McpPepDown")} == set(re.findall(r"alert: (\w+)", ALERTS))
