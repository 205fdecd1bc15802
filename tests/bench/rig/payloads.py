"""Synthetic requests and answers that look like real ones, and are the same in every run."""

import random
from collections.abc import Callable

from testkit.encoding import encode
from testkit.messages import MODERN, Request, result, tool_call

KIB = 1 << 10
MIB = 1 << 20

SENTENCES = [
    "The invoice for the third quarter was matched against the purchase order and the delivery note. ",
    "Payment falls due thirty days after receipt, unless the supplier has agreed to other terms. ",
    "Two line items differ from the quotation by less than one percent and were accepted as they are. ",
    "No further action is needed until the reconciliation at the end of the month.\n\n",
    'The ledger marks the entry as "pending review" until a second approver has signed it. ',
    "Freight and insurance are billed separately and appear under their own cost centre. ",
    "The Zürich office paid €1,240.50 for the café refit — slightly under its budget. ",
    "A credit note was issued for the damaged goods, and the balance was carried forward.\n",
    "Bank details were confirmed by telephone before the first transfer was released. ",
    "The auditors asked for a sample of twenty transactions from each regional account. ",
    "Scans are filed under \\\\archive\\invoices, and those from 東京 in a folder of their own. ",
    "Exchange differences are booked on the day of settlement at the published closing rate.\n",
]


def tool_name(number: int) -> str:
    return f"ledger_{number:05}_pay"


def call(tool: int = 42, version: str = MODERN, call_id: int | str = 1, **changes: object) -> Request:
    arguments = {"supplier": "S-1042", "amount": 1250.5, "currency": "EUR", "memo": "Invoice 7731"} | changes
    return tool_call(tool_name(tool), arguments, version, call_id)


def text_result(text: str = "Payment P-20931 is scheduled.", call_id: int | str = 1) -> bytes:
    return result({"content": [{"type": "text", "text": text}], "isError": False}, call_id)


def _count_for(size: int, item: Callable[[int], object]) -> int:
    """How many items make about `size` bytes of JSON."""
    return size * 1000 // len(encode([item(number) for number in range(1000)]))


def prose(size: int) -> str:
    count = round(size * len(SENTENCES) / len(encode("".join(SENTENCES))))
    return "".join(random.Random(size).choices(SENTENCES, k=count))


def _entry(number: int) -> dict[str, object]:
    return {
        "id": f"T-{number:06}",
        "date": f"2026-{number % 12 + 1:02}-{number % 28 + 1:02}",
        "amount": number * 7919 % 100_000 / 100,
        "settled": number % 3 > 0,
        "supplier": {"id": number % 997, "city": ["Leeds", "Zürich", "Porto"][number % 3]},
        "tags": ["q3", "freight"][: number % 3],
        "note": None,
    }


def entries(size: int) -> list[dict[str, object]]:
    """Dense JSON: short keys, numbers and nesting, with no long string to skip."""
    return [_entry(number) for number in range(_count_for(size, _entry))]


def tool(number: int) -> dict[str, object]:
    properties = {
        "supplier": {"type": "string", "description": "The supplier's number.", "pattern": "^S-\\d+"},
        "amount": {"type": "number", "description": "The amount to pay.", "exclusiveMinimum": 0},
        "currency": {"type": "string", "enum": ["EUR", "GBP", "USD"], "default": "EUR"},
        "memo": {"type": "string", "description": "Shown on the statement.", "maxLength": 140},
    }
    return {
        "name": tool_name(number),
        "title": f"Pay from ledger {number}",
        "description": "".join(random.Random(number).sample(SENTENCES, 2)).strip(),
        "inputSchema": {"type": "object", "properties": properties, "required": ["supplier", "amount"]},
        "annotations": {"destructiveHint": True, "idempotentHint": False},
    }
