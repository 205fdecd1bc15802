"""Arguments that are made to be slow for an operator. Each probe shows that its rule is in force."""

from collections.abc import Mapping
from dataclasses import replace

from rig.case import Case, policy
from rig.payloads import call, tool_name
from testkit.client import Client, bearer
from testkit.expect import Expect, refusal
from testkit.messages import result, tool_call

from .growth import growth, repeated
from .slow_redaction import SLOWEST_FOR_SECRETS

# No other rule allows an odd-numbered tool.
TOOL = 1
GLOBS = '["**/.env*", "**/*.env", "**/*.pem", "**/.git/**", "**/a/a/a/b"]'
HOSTS = '[api.example.com, "docs.example.com:443", "*.example.net", "*.example.org"]'
SQL = "{ dialect: postgres, tables: [orders], without_columns: [ssn], max_rows: 1000 }"
REFUSED_QUERY = "SELECT ssn FROM orders LIMIT 1"


def _allowed(when: str, memo: object, refused_memo: object) -> Case:
    rule = f"  - {{ name: slow, effect: allow, tools: [{tool_name(TOOL)}], when: {{ {when} }} }}\n"
    probe = call(TOOL, memo=refused_memo), refusal("policy_denied")
    return Case(policy=policy() + rule, request=call(TOOL, memo=memo), probe=probe)


def _without_findings(memo: object) -> Case:
    when = "not: { args: { finds: [secrets, card, iban, us_ssn, cpf, email, phone, ip, url] } }"
    return _allowed(when, memo, [memo, "ann@example.com"])


def _finds_in_text(size: int) -> Case:
    return _without_findings(repeated(SLOWEST_FOR_SECRETS, size))


def _finds_in_values(size: int) -> Case:
    """Each value is judged by its list's name, which is as long as a name that is read can be."""
    return _without_findings({"a_" * 30: ["1234567"] * (size // 10)})


def _outside_globs(path: str) -> Case:
    return _allowed(f"not: {{ args.memo: {{ glob: {GLOBS} }} }}", path, "/srv/.env")


def _glob_of_names(size: int) -> Case:
    """A relative path that matches nothing is tried from every folder, and in three spellings."""
    return _outside_globs(repeated("a/", size) + "É./a")


def _glob_of_accents(size: int) -> Case:
    """Composing the name sorts its accents, which are in the wrong order."""
    return _outside_globs("/srv/a" + repeated("\u0301\u0323", size) + "./a")


def _on_hosts(urls: list[str]) -> Case:
    return _allowed(f'"args.memo[*]": {{ all: {{ host_in: {HOSTS} }} }}', urls, ["https://example.com"])


def _many_urls(size: int) -> Case:
    return _on_hosts(["http://a.example.org"] * (size // 23))


def _long_host(size: int) -> Case:
    """Punycode takes a pass over a label for each distinct letter in it, and a host may have 1,024 bytes."""
    label = "".join(chr(ord("一") + number) for number in range(330))
    url = f"http://{label}.example.org"
    return _on_hosts([url] * (size // len(url.encode())))


def _queries(queries: list[str]) -> Case:
    return _allowed(f'"args.memo[*]": {{ all: {{ sql: {SQL} }} }}', queries, [REFUSED_QUERY])


def _sql_values(size: int) -> Case:
    return _queries([f"SELECT id FROM orders WHERE id IN ({repeated('1,', size)}1) LIMIT 1"])


def _sql_names(count: int) -> Case:
    """Each table's name is compared with that of every `WITH` query before it."""
    parts = (f"Q{number:03} AS (SELECT 1 FROM orders)" for number in range(count))
    return _queries([f"WITH {','.join(parts)} SELECT 1 LIMIT 1"])


def _sql_retries(size: int) -> Case:
    """The parser reads each level as a cast, and then again as a call, until it meets its bound."""
    query = f"SELECT {'CAST(' * 40}1{')' * 40}"
    return replace(_queries([query] * (size // len(query))), expect=refusal("invalid_arguments"))


def _payees(count: int) -> list[str]:
    return [f"supplier-{number:06}" for number in range(count)]


def _after_listing(gateway: Client, token: str) -> Mapping[str, str]:
    gateway.post(call(tool=0), bearer(token), Expect(b"supplier-", whole=False))
    return bearer(token)


def _known(asked: list[str], listed: list[str]) -> Case:
    case = _allowed('"args.memo[*]": { all: { known: payees } }', asked, ["stranger"])
    source = f"known: [{{ name: payees, tools: [{tool_name(0)}], values: [result.payees] }}]\n"
    answer = result({"content": [], "structuredContent": {"payees": listed}})
    return replace(case, policy=case.policy + source, answer=answer, caller=_after_listing)


def _known_lookups(count: int) -> Case:
    return _known(_payees(count), _payees(count))


def _known_additions(count: int) -> Case:
    """The probe is the call that only a stored value lets through."""
    case = _known(_payees(count)[-1:], _payees(count))
    return replace(case, request=call(tool=0), probe=(case.request, Expect(case.answer)))


def _only_args(size: int) -> Case:
    """The call has all 200 names of the rule, which differ only at their ends, and then many others."""
    listed = {f"argument_{number:06}": 0 for number in range(200)}
    others = {f"argument_{number:06}": 0 for number in range(200, size // 20)}
    name = tool_name(TOOL)
    rule = f"  - {{ name: slow, effect: allow, tools: [{name}], only_args: [{', '.join(listed)}] }}\n"
    return Case(
        policy=policy() + rule,
        request=tool_call(name, listed | others),
        expect=refusal("invalid_arguments"),
        probe=(tool_call(name, listed), Expect(Case.answer)),
    )


ROWS = [
    growth("finds", "`finds` with every detector, in one text", _finds_in_text, small=10_000),
    growth("finds-values", "`finds` with every detector, in many numbers", _finds_in_values),
    growth("glob", "`glob` of five patterns, on a path of many names", _glob_of_names),
    growth("glob-accents", "`glob` of five patterns, on a name of many accents", _glob_of_accents),
    growth("host-in", "`host_in` of four hosts, on many URLs", _many_urls),
    growth("host-in-long", "`host_in`, on hosts with long Chinese labels", _long_host),
    # The larger query's tree of 30,000 nodes costs about 1.7 times as much for each.
    replace(growth("sql-values", "`sql`, on a long list of values", _sql_values, small=6000), target=4),
    growth("sql-names", "`sql`, on 30 and 300 `WITH` queries", _sql_names, small=30),
    growth("sql-retries", "`sql`, on many queries that the parser retries", _sql_retries, small=2500),
    growth("known", "`known`, asked about 100 and 1,000 values", _known_lookups, small=100),
    # This has no target. A write touches more of SQLite's pages as the set grows, and the larger set is full.
    replace(
        growth("known-add", "`known`, given 1,000 and 10,000 values", _known_additions, 1000), target=None
    ),
    growth("only-args", "`only_args` of 200 names, on a call with many more", _only_args),
]
