"""Calls whose argument is a query that the operator `sql` checks."""

from dataclasses import replace

from rig.case import Case, policy
from rig.payloads import KIB, call, tool_name
from testkit.expect import refusal

# No other rule allows an odd-numbered tool.
TOOL = 1
RULE = f"""\
  - name: analysts
    effect: allow
    tools: [{tool_name(TOOL)}]
    when:
      args.memo:
        sql: {{ dialect: postgres, tables: [orders, customers], without_columns: [ssn], max_rows: 1000 }}
"""
REPORT = """\
WITH monthly AS (
    SELECT c.country, date_trunc('month', o.placed_at) AS month, sum(o.total) AS revenue
    FROM orders o JOIN customers c ON c.id = o.customer_id
    WHERE o.status IN ('paid', 'sent') AND o.placed_at > now() - interval '1 year'
    GROUP BY 1, 2
)
SELECT country, month, revenue, rank() OVER (PARTITION BY month ORDER BY revenue DESC)
FROM monthly ORDER BY month DESC LIMIT 100"""


def _checked(query: str) -> Case:
    probe = call(tool=TOOL, memo="SELECT ssn FROM customers LIMIT 1"), refusal("policy_denied")
    return Case(request=call(tool=TOOL, memo=query), policy=policy() + RULE, probe=probe)


def short_query() -> Case:
    return _checked("SELECT id, total FROM orders WHERE customer_id = 42 LIMIT 10")


def report() -> Case:
    return _checked(REPORT)


def deeply_nested() -> Case:
    depth = 30 * KIB
    return replace(_checked(f"SELECT {'(' * depth}1{')' * depth}"), expect=refusal("invalid_arguments"))
