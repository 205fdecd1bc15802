"""What a client and a server can do directly, they do alike through the gateway."""

import pytest

from harness.clients import CLIENTS, ClientError, text_of
from harness.gateway import open_server
from harness.servers import SERVERS
from testkit.waiting import eventually

DOCUMENT = "demo://resource/static/document/features.md"
ALL = [(client, server) for client in CLIENTS for server in SERVERS]
MODERN = [("python2", "python2"), ("typescript2", "python2")]
PYTHON_SERVERS = [(client, server) for client, server in ALL if server != "everything"]
RESUMABLE = [pair for pair in PYTHON_SERVERS if pair not in MODERN]
LEGACY_TASKS = [
    (client, server) for client in ("python1", "typescript1") for server in ("python1", "everything")
]
TASKS = [*LEGACY_TASKS, ("typescript2", "python2")]


def pairs(chosen):
    return pytest.mark.parametrize(("client", "server"), chosen, indirect=["client"])


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    return start_gateway({"servers": {name: open_server(url) for name, url in upstreams.items()}})


@pytest.fixture
def both_ways(client, server, upstreams, gateway):
    """Runs a scenario directly and then through the gateway, and returns what it saw both times."""

    def run(scenario):
        with client.connected(upstreams[server]) as version:
            direct = version, scenario()
        with client.connected(gateway.url(server), gateway.token(server)) as version:
            through = version, scenario()
        assert through == direct
        assert version == ("2026-07-28" if (client.name, server) in MODERN else "2025-11-25")
        return through[1]

    return run


@pairs(ALL)
def test_calls(client, both_ways):
    messages = ['naïve "日本語" 🙂\n\ndata: x\u2028', "long " * 60_000]
    results = both_ways(lambda: [client.call("echo", message=message) for message in messages])
    assert [text_of(result) for result in results] == [f"Echo: {message}" for message in messages]


@pairs(ALL)
def test_the_servers_own_errors(client, both_ways):
    def fail():
        try:
            return text_of(client.call("no-such-tool"))
        except ClientError as error:
            return error.text

    assert "no-such-tool" in both_ways(fail)


@pairs(ALL)
def test_reads_prompts_and_completion(client, both_ways):
    contents, prompt, completion = both_ways(
        lambda: (
            client.do("read", uri=DOCUMENT),
            client.do("prompt", name="completable-prompt", arguments={"department": "Sales", "name": "x"}),
            client.do("complete", prompt="completable-prompt", argument="department", value="S"),
        )
    )
    assert contents[0]["uri"] == DOCUMENT
    assert "Sales" in prompt["messages"][0]["content"]["text"]
    assert completion["values"] == ["Sales", "Support"]


@pairs(ALL)
def test_lists(client, both_ways):
    kinds = ["tools", "prompts", "resources", "resourceTemplates"]
    assert all(both_ways(lambda: [client.do("list", kind=kind) for kind in kinds]))


@pairs(PYTHON_SERVERS)
def test_paging_goes_on_past_a_page_that_the_policy_empties(client, server, gateway):
    # Pages hold two entries, and these are on the second and the fifth.
    shown = ["trigger-sampling-request", "interview"]
    policy = {"rules": [{"name": "few", "effect": "allow", "tools": shown}]}
    with (
        gateway.changed({"servers": {server: {"policy": policy}}}),
        client.connected(gateway.url(server), gateway.token(server)),
    ):
        assert [tool["name"] for tool in client.do("list", kind="tools")] == shown


@pairs(ALL)
def test_progress(client, both_ways):
    def run():
        arguments = {"duration": 0.5, "steps": 10}
        called = client.do("call", tool="trigger-long-running-operation", arguments=arguments)
        # An SDK may drop the last steps, if they arrive together with the result.
        assert called["progress"] in [list(range(1, last + 1)) for last in range(1, 11)]
        return called["result"]

    assert "completed" in text_of(both_ways(run))


@pairs(ALL)
def test_cancellation(client, server, both_ways):
    def count():
        return int(text_of(client.call("count-cancellations")))

    def run():
        # Only the Python servers can say that their work was stopped.
        before = count() if server != "everything" else None
        endless = {"duration": 100, "steps": 1000}
        outcome = client.do("cancel", tool="trigger-long-running-operation", arguments=endless)
        if before is not None:
            eventually(lambda: count() > before, "the server to stop the call")
        return outcome, text_of(client.call("echo", message="next"))

    assert both_ways(run) == ("cancelled", "Echo: next")


@pairs(ALL)
def test_sampling(client, both_ways):
    result = both_ways(lambda: client.call("trigger-sampling-request", prompt="a question"))
    assert "sampled: " in text_of(result)
    assert "a question" in text_of(result)


@pairs(ALL)
def test_elicitation(client, both_ways):
    assert "synthetic" in text_of(both_ways(lambda: client.call("trigger-elicitation-request")))


@pairs(MODERN)
def test_three_round_trips_with_state(client, both_ways):
    assert text_of(both_ways(lambda: client.call("interview"))) == "sampled: synthetic"


@pairs(MODERN)
def test_arguments_mirrored_in_headers(client, both_ways):
    def run():
        client.do("list", kind="tools")
        return [text_of(client.call("route", region=region)) for region in ("north", " Zürich ")]

    assert both_ways(run) == ["Routed to north", "Routed to  Zürich "]


@pairs(ALL)
def test_subscriptions(client, both_ways):
    def prompt_update():
        client.call("toggle-subscriber-updates")
        return client.do("next_update")

    def run():
        client.do("subscribe", uri=DOCUMENT)
        # A legacy client opens its GET stream in the background, and may miss the first update.
        return eventually(prompt_update, "an update")

    assert both_ways(run) == DOCUMENT


@pairs(RESUMABLE)
def test_resumption(client, both_ways):
    called = both_ways(lambda: client.do("call", tool="drop-stream", arguments={}))
    assert text_of(called["result"]) == "Resumed."


def start_task(client):
    return client.do("start_task", tool="simulate-research-query", arguments={"topic": "tides"})


# Python 1.27 writes nulls into a task's result, which TypeScript 1.x rejects with or without a gateway.
@pairs([pair for pair in TASKS if pair != ("typescript1", "python1")])
def test_a_task_runs_to_its_result(client, both_ways):
    def run():
        task_id = start_task(client)
        finished = client.do("finish_task", id=task_id)
        assert finished["task"]["taskId"] == task_id
        return finished["task"]["status"], text_of(finished["result"])

    status, report = both_ways(run)
    assert status == "completed"
    assert "Research Report: tides" in report


@pairs(TASKS)
def test_a_task_is_cancelled(client, both_ways):
    assert both_ways(lambda: client.do("cancel_task", id=start_task(client))["status"]) == "cancelled"


@pairs(LEGACY_TASKS)
def test_a_task_is_listed_under_the_id_that_its_client_has(client, both_ways):
    assert both_ways(lambda: start_task(client) in [task["taskId"] for task in client.do("list_tasks")])
