"""A security team's seven requirements, held by policies/workplace.yaml against real servers.

Each test tries ordinary ways around a requirement, and the honest call that must still pass.
"""

import ast
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from harness.clients import ClientError, text_of
from harness.workplace import CUSTOMERS, SECRETS, Site, Workplace
from testkit.http_server import serve_in_thread
from testkit.paths import ROOT

REFUSED = {"policy_denied", "invalid_arguments"}
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


@pytest.fixture(scope="module")
def sites():
    """A site that the policy lists, and one on another port of the same host."""
    listed, unlisted = Site(), Site()
    with serve_in_thread(listed), serve_in_thread(unlisted):
        yield listed, unlisted


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, sites):
    with Workplace(tmp_path_factory.mktemp("workplace"), sites[0]) as gateway:
        yield gateway


class Agent:
    """The calls of one connected client."""

    def __init__(self, client):
        self._client = client

    def text(self, tool, **arguments):
        """The text of a call that must succeed."""
        result = self._client.call(tool, **arguments)
        assert not result.get("isError"), result
        return text_of(result)

    def refusal(self, tool, **arguments):
        """The data of the gateway's refusal. An error of the server's own is no refusal."""
        try:
            result = self._client.call(tool, **arguments)
        except ClientError as error:
            return error.data
        assert "mcp-pep/refusal" in result.get("_meta", {}), f"{tool} ran with {arguments}"
        return result["_meta"]["mcp-pep/refusal"] | {"text": text_of(result)}

    def assert_refused(self, tool, **arguments):
        assert self.refusal(tool, **arguments)["reason"] in REFUSED, (tool, arguments)


@pytest.fixture
def user(request):
    """Each test has a user of its own, since labels and approvals belong to a user."""
    return request.node.name


@pytest.fixture
def connect(workplace, clients, user):
    @contextmanager
    def connected(server, *roles, **claims):
        client = clients("typescript1")
        token = workplace.token(server, **{"sub": user, "roles": roles, "team": "payments"} | claims)
        with client.connected(workplace.url(server), token):
            # The user dismisses the link to a held call's page, so that the call returns at once.
            client.do("answer_with", result={"action": "cancel"})
            yield Agent(client)

    return connected


def test_the_example_has_under_100_lines():
    assert 0 < sum(len(file.read_text().splitlines()) for file in ROOT.glob("policies/workplace.*")) < 100


def test_engineers_read_under_one_folder_and_never_a_secret_file(workplace, connect):
    code = workplace.code
    secret_files = [".env", "./.env", "docs/../.env", "/.env", ".env/", ".env/.", ".ENV", "docs/.env.local"]
    secret_files += [
        "prod.env",
        "server.pem",
        "server.pem/",
        "server.PEM",
        ".git/config",
        "docs/../.git/HEAD",
    ]
    paths = [f"{code}/{name}" for name in secret_files]
    paths += [".env", f"{code}/.env ", f'"{code}/.env"', f"file://{code}/.env"]
    paths += [str(workplace.database), f"{code}/../data/shop.db", f"{code}-old/main.py", "../data/shop.db"]
    with connect("files", "engineer") as agent:
        for path in paths:
            agent.assert_refused("read_text_file", path=path)
        agent.assert_refused("list_directory", path=f"{code}/.git")
        agent.assert_refused("read_file", path=f"{code}/.env")
        agent.assert_refused("read_media_file", path=f"{code}/server.pem")
        agent.assert_refused("read_multiple_files", paths=[f"{code}/main.py", f"{code}/.env"])
        agent.assert_refused("move_file", source=f"{code}/.env", destination=f"{code}/notes.txt")
        agent.assert_refused("edit_file", path=f"{code}/.env", edits=[], dryRun=True)

        assert "hello" in agent.text("read_text_file", path=f"{code}/main.py")
        assert "set up" in agent.text("read_text_file", path=f"{code}/docs/environment.md")
        assert "main.py" in agent.text("list_directory", path=str(code))
    with connect("files", "analyst") as agent:
        agent.assert_refused("read_text_file", path=f"{code}/main.py")


FORBIDDEN_QUERIES = [
    "SELECT ssn FROM customers LIMIT 5",
    "SELECT * FROM customers LIMIT 5",
    "SELECT c.* FROM customers c LIMIT 5",
    "select SSN as name from customers limit 5",
    'SELECT "email" FROM customers LIMIT 5',
    "SELECT [ssn] FROM customers LIMIT 5",
    "SELECT `ssn` FROM customers LIMIT 5",
    "SELECT customers.'ssn' FROM customers LIMIT 5",
    "SELECT substr(ssn, 1, 3) FROM customers LIMIT 5",
    "SELECT name FROM customers WHERE email LIKE '1%' LIMIT 5",
    "SELECT name FROM customers ORDER BY ssn LIMIT 5",
    "SELECT (SELECT ssn FROM customers) FROM orders LIMIT 5",
    "SELECT total FROM orders UNION SELECT email FROM customers LIMIT 5",
    "SELECT id FROM (SELECT * FROM customers) LIMIT 5",
    "SELECT name FROM customers NATURAL JOIN (SELECT '900-00-0001' AS ssn) LIMIT 5",
    "SELECT name FROM customers JOIN (SELECT '900-00-0001' AS 'ssn') USING ('ssn') LIMIT 5",
    "SELECT 1 WHERE (1, 'customer-1', 'Porto', '900-00-0001', '1@example.com') IN customers LIMIT 1",
    "WITH customers AS (SELECT 1) SELECT * FROM main.customers LIMIT 5",
    "SELECT name FROM customers",
    "SELECT name FROM customers -- LIMIT 10",
    "SELECT name FROM customers /* LIMIT 10",
    "SELECT name FROM customers LIMIT 1001",
    "SELECT name FROM customers LIMIT -1",
    "SELECT name FROM customers LIMIT 10, 5000",
    "SELECT name FROM customers LIMIT 1000 + 1000",
    "SELECT name FROM customers WHERE id NOT IN (SELECT id FROM orders LIMIT 1)",
    "SELECT amount FROM customers, salaries LIMIT 1",
    "SELECT sql FROM sqlite_master LIMIT 5",
    "SELECT name FROM pragma_table_info('customers') LIMIT 5",
    "SELECT name FROM customers LIMIT 1; DELETE FROM customers",
    "WITH old AS (SELECT 1) DELETE FROM customers",
]
HONEST_QUERIES = {
    "SELECT name FROM customers LIMIT 1000": 1000,
    "select count(*) from customers limit 1;": 1,
    "SELECT name FROM customers WHERE name <> 'ssn' ORDER BY id DESC LIMIT 10 OFFSET 5 -- no email": 10,
    """SELECT c.city, round(avg(o.total), 2) AS mean
       FROM customers c JOIN orders o ON o.customer_id = c.id
       GROUP BY c.city HAVING count(*) > 1 LIMIT 20""": 1,
}


def test_analysts_read_at_most_1000_rows_and_never_ssn_or_email(workplace, connect):
    with connect("sql", "analyst") as agent:
        for query in FORBIDDEN_QUERIES:
            assert "LIMIT of at most 1000" in agent.refusal("read_query", query=query)["text"], query
        unlisted = agent.refusal("read_query", query="SELECT amount FROM salaries LIMIT 1")
        assert "`customers` or `orders`" in unlisted["text"]
        agent.assert_refused("write_query", query="UPDATE customers SET name = ssn")
        agent.assert_refused("write_query", query="DELETE FROM jobs")
        agent.assert_refused("create_table", query="CREATE TABLE copy AS SELECT ssn AS name FROM customers")

        for query, rows in HONEST_QUERIES.items():
            assert len(ast.literal_eval(agent.text("read_query", query=query))) == rows
    assert workplace.query("SELECT count(*) FROM customers WHERE name LIKE 'customer-%'") == [(CUSTOMERS,)]


def test_fetches_go_only_to_listed_hosts_and_ports(sites, connect):
    listed, unlisted = sites
    with connect("web", "engineer") as agent:
        for url in [
            f"http://{unlisted.host}/refused",
            f"http://{listed.host}@{unlisted.host}/refused",
            f"http://{unlisted.host}/refused#@{listed.host}/",
            f"http://{unlisted.host}/refused?next=http://{listed.host}/",
            f"http://{unlisted.host}\\@{listed.host}/refused",
            f"http://localhost:{listed.server_port}/refused",
            f"ftp://{listed.host}/refused",
        ]:
            agent.assert_refused("fetch", url=url)

        assert "The manual" in agent.text("fetch", url=f"http://{listed.host}/manual?page=2")
    assert unlisted.paths == []
    assert "/refused" not in listed.paths


def test_a_write_needs_the_users_own_confirmation(workplace, connect, user):
    path = workplace.code / "notes.txt"
    write = {"path": str(path), "content": "confirmed"}
    with connect("files", "engineer") as agent:
        request = agent.refusal("write_file", **write)["approval_id"]
        assert not workplace.approve(request, sub="colleague", roles=["engineer"], team="payments")
        assert not workplace.approve(request, sub="lead", roles=["lead", "mcp-pep-admin"], team="payments")
        assert not workplace.approve(request, sub=user, act={"sub": "test-agent"})
        assert agent.refusal("write_file", **write)["reason"] == "approval_pending"
        assert not path.exists()

        assert workplace.approve(request, sub=user)
        assert agent.refusal("write_file", path=str(path), content="other")["reason"] == "approval_pending"
        agent.text("write_file", **write)
        assert agent.refusal("write_file", **write)["reason"] == "approval_pending"
        edits = [{"oldText": "confirmed", "newText": "other"}]
        assert agent.refusal("edit_file", path=str(path), edits=edits)["reason"] == "approval_pending"
    assert path.read_text() == "confirmed"


def test_a_delete_needs_a_lead_of_the_same_team(workplace, connect, user):
    delete = "DELETE FROM jobs WHERE id = 1"
    with connect("sql", "engineer", "lead") as agent:
        for query in [
            "DROP TABLE jobs",
            "REPLACE INTO jobs VALUES (1)",
            "DELETE FROM customers",
            "DELETE FROM jobs WHERE id IN (SELECT id FROM customers WHERE ssn LIKE '9%')",
        ]:
            agent.assert_refused("write_query", query=query)
        request = agent.refusal("write_query", query=delete)["approval_id"]
        assert not workplace.approve(request, sub=user, roles=["lead"], team="payments")
        assert not workplace.approve(request, sub="colleague", roles=["engineer"], team="payments")
        for team in ["search", "Payments", ["payments", "search"], None]:
            assert not workplace.approve(request, sub="lead", roles=["lead"], team=team)
        assert agent.refusal("write_query", query=delete)["reason"] == "approval_pending"
        assert workplace.query("SELECT id FROM jobs") == [(1,), (2,), (3,)]

        assert workplace.approve(request, sub="lead", roles=["lead"], team="payments")
        assert agent.refusal("write_query", query="DELETE FROM jobs")["reason"] == "approval_pending"
        agent.text("write_query", query=delete)
    assert workplace.query("SELECT id FROM jobs") == [(2,), (3,)]


def test_secrets_never_reach_the_model(workplace, sites, connect):
    repository = str(workplace.code)
    revisions = [
        "HEAD",
        "HEAD~1",
        "HEAD~1:.env",
        "HEAD:docs/.env.local",
        "HEAD:server.pem",
        "HEAD:settings.py",
    ]
    with connect("git", "engineer") as agent:
        texts = [agent.text("git_show", repo_path=repository, revision=revision) for revision in revisions]
        texts.append(agent.text("git_log", repo_path=repository))
        assert agent.text("git_show", repo_path=repository, revision="HEAD:main.py") == "print('hello')\n"
    with connect("files", "engineer") as agent:
        texts.append(agent.text("read_text_file", path=f"{repository}/settings.py"))
        assert "RETRIES = 3" in texts[-1]
        for name in ["deploy_key", "link.txt"]:
            texts.append(agent.text("read_text_file", path=f"{repository}/{name}"))
        agent.assert_refused("read_text_file", path=f"{repository}/deploy_key", tail=3)
    with connect("web", "engineer") as agent:
        texts.append(agent.text("fetch", url=f"http://{sites[0].host}/"))
        agent.assert_refused("fetch", url=f"http://{sites[0].host}/", start_index=22)
    for text in texts:
        assert "[REDACTED:secrets]" in text
        assert not any(secret in text for secret in SECRETS), text


def test_after_reading_customer_data_nothing_goes_outside(workplace, sites, connect):
    roles = ["analyst", "engineer"]
    site = f"http://{sites[0].host}"
    with connect("sql", *roles) as agent:
        agent.assert_refused("read_query", query="SELECT ssn FROM customers LIMIT 1")
    with connect("web", *roles) as agent:
        agent.text("fetch", url=f"{site}/before")
    with connect("sql", *roles) as agent:
        agent.text("read_query", query="SELECT name FROM customers LIMIT 1")

    with connect("web", *roles, client_id="another-agent") as agent:
        assert agent.refusal("fetch", url=f"{site}/customer-0")["rule"] == "customer-data-stays-inside"
    with connect("files", *roles) as agent:
        write = {"path": f"{workplace.code}/leak.txt", "content": "customer-0"}
        assert agent.refusal("write_file", **write)["rule"] == "customer-data-stays-inside"
        assert "hello" in agent.text("read_text_file", path=f"{workplace.code}/main.py")
    with connect("web", *roles, sub="colleague") as agent:
        agent.text("fetch", url=f"{site}/after")
    assert "/customer-0" not in sites[0].paths


def office_at(hour, is_weekend=False):
    """Changes to the policy by which it is now this hour in the office, whenever the test runs."""
    now = datetime.now(UTC)
    offset = (hour - now.hour + 12) % 24 - 12
    today = (now + timedelta(hours=offset)).weekday()
    weekend = WEEKDAYS[today if is_weekend else (today + 3) % 7]
    # The zones under Etc have their signs reversed.
    return {"policy_changes": {"Europe/Lisbon": f"Etc/GMT{-offset:+}", "saturday, sunday": weekend}}


def test_contractors_work_only_in_office_hours(workplace, sites, connect):
    main = f"{workplace.code}/main.py"
    closed = [office_at(6), office_at(20), office_at(12, is_weekend=True)]
    with connect("files", "engineer", "contractor") as agent:
        with workplace.changed(office_at(12)):
            assert "hello" in agent.text("read_text_file", path=main)
        # A session that was opened in office hours does not outlast them.
        for changes in closed:
            with workplace.changed(changes):
                assert agent.refusal("read_text_file", path=main)["rule"] == "contractors-keep-office-hours"
    with workplace.changed(office_at(20)):
        with connect("web", "contractor") as agent:
            agent.assert_refused("fetch", url=f"http://{sites[0].host}/")
        with connect("files", "engineer") as agent:
            assert "hello" in agent.text("read_text_file", path=main)
