"""Results that are made to be slow for `remove`, `mask`, `max_items`, `keep` and `require`."""

from collections.abc import Mapping, Sequence

from rig.case import Case, policy
from testkit.encoding import encode
from testkit.expect import Expect, refusal
from testkit.issuer import user_name
from testkit.messages import result

from .growth import growth, repeated

REMOVE = "remove: [result..ssn]"
# The gateway reads 128 levels, and JSON inside a text starts at 16.
DEPTH = 100
CALLER = user_name(0)


def _answer(data: Mapping[str, object], texts: Sequence[str] = ()) -> bytes:
    return result({"content": [{"type": "text", "text": text} for text in texts], "structuredContent": data})


def _case(edit: str, sent: bytes, expect: Expect) -> Case:
    entry = f'results: [{{ name: edit, tools: ["*"], {edit} }}]\n'
    return Case(policy=policy() + entry, answer=sent, expect=expect)


def _edited(edit: str, sent: Mapping[str, object], released: Mapping[str, object]) -> Case:
    return _case(edit, _answer(sent), Expect(_answer(released)))


def _nested(value: object, key: str) -> object:
    for _ in range(DEPTH):
        value = {key: value}
    return value


def _remove_everywhere(size: int) -> Case:
    count = size // 10
    return _edited(REMOVE, {"rows": [{"ssn": 1}] * count}, {"rows": [{}] * count})


def _remove_deep(size: int) -> Case:
    """Each level matches the path's first key, and the innermost lists are searched for a table's header."""
    rows = [[0]] * (size // 4)
    sent, released = _nested({"rows": rows, "ssn": 1}, "a"), _nested({"rows": rows}, "a")
    return _edited("remove: [result..a..ssn]", {"a": sent}, {"a": released})


def _remove_in_strings(size: int) -> Case:
    count = size // 14
    return _edited(REMOVE, {"rows": ['{"ssn":1}'] * count}, {"rows": ["{}"] * count})


def _remove_in_blocks(size: int) -> Case:
    """Each block has the key, so each is compared with a `structuredContent` that lacks it."""
    data, count = {"note": repeated("É", size // 2)}, size // 80
    return _case(REMOVE, _answer(data, ['{"ssn":1}'] * count), Expect(_answer(data, ["{}"] * count)))


def _mask(size: int) -> Case:
    count = size // 2
    return _edited("mask: [result.rows]", {"rows": [1] * count}, {"rows": ["*"] * count})


def _max_items(size: int) -> Case:
    count = size // 12
    note = f"[The gateway cut result..a to its first 1 items, and left out {count} more.]"
    sent, released = (
        _answer({"rows": [{"a": [1, 2]}] * count}),
        _answer({"rows": [{"a": [1]}] * count}, [note]),
    )
    return _case("max_items: { result..a: 1 }", sent, Expect(released))


def _keep(size: int) -> Case:
    own, count = {"id": CALLER}, size // 30
    edit = "keep: { result.rows: { item.id: { eq: { ref: claims.sub } } } }"
    return _edited(edit, {"rows": [own, {"id": ""}] * count}, {"rows": [own] * count})


def _keep_by_result(size: int) -> Case:
    """Each element is compared with one member of an object that has many."""
    others = {f"k{number:06}": 0 for number in range(size // 24)} | {"owner": 1}
    count = size // 36
    sent, released = [{"id": 1}, {"id": 2}] * count, [{"id": 1}] * count
    edit = "keep: { result.rows: { item.id: { eq: { ref: result.owner } } } }"
    return _edited(edit, others | {"rows": sent}, others | {"rows": released})


def _require(size: int) -> Case:
    """Only the last element fails."""
    rows = [{"id": 1}] * (size // len(encode({"id": 1}))) + [{"id": 2}]
    edit = "require: { result..id: { all: { eq: 1 } } }"
    return _case(edit, _answer({"a": _nested(rows, "a")}), refusal("result_denied"))


def _require_of_nested(size: int) -> Case:
    """Each of the nested values that the path finds holds all of the text."""
    data = {"a": _nested([0] * (size // 2) + ["ann@example.com"], "a")}
    return _edited("require: { result..a: { all: { finds: email } } }", data, data)


ROWS = [
    growth("remove", "`remove` with `..`, from every row", _remove_everywhere),
    growth("remove-deep", f"`remove` with `..` twice, {DEPTH} levels deep", _remove_deep),
    growth("remove-strings", "`remove` with `..`, from JSON in many strings", _remove_in_strings),
    growth("remove-blocks", "`remove` with `..`, from many blocks of text", _remove_in_blocks, small=5000),
    growth("mask", "`mask` of a list of digits", _mask),
    growth("max-items", "`max_items` of many short lists", _max_items),
    growth("keep", "`keep` of every other element", _keep),
    growth("keep-result", "`keep` by a member of a wide result", _keep_by_result, small=10_000),
    growth("require", f"`require` with `..`, {DEPTH} levels deep", _require),
    growth(
        "require-finds", f"`require` with `finds`, on {DEPTH} nested values", _require_of_nested, small=10_000
    ),
]
