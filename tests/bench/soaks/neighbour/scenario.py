"""The policy and the server that both callers of this soak use."""

from rig.payloads import KIB, MIB, prose
from testkit.messages import notification_event
from testkit.scripted_server import OpenStream, Received, Reply

DOWN_PATH = "/down/mcp"
STREAMING_TOOL = "ledger_stream"
RESULT_TEXT = "Payment P-20931 is scheduled."

# At this rate a bucket is still in use a minute after one call, so invented names add up.
POLICY = """\
rate_limits:
  - { name: per-tool, rate: 1000/day, per: [agent, tool] }
rules:
  - { name: ledger, effect: allow, tools: ["ledger_*"] }
  - { name: documents, effect: allow, resources: ["file:///documents/*"] }
  - name: no-refunds
    effect: deny
    tools: [ledger_batch]
    when:
      args.lines[*]: { any: { lte: 0 } }
"""

# This is more than the gateway and the kernel buffer for one stream, so a caller can stall it.
STREAM_SIZE = MIB
EVENT_SIZE = 8 * KIB


_LOG_EVENT = notification_event("notifications/message", {"level": "info", "data": prose(EVENT_SIZE)})
_LONG_STREAM = OpenStream(_LOG_EVENT * (STREAM_SIZE // EVENT_SIZE))
_SUBSCRIPTION = OpenStream(
    notification_event("notifications/subscriptions/acknowledged", {"notifications": {}})
)


def answer(received: Received) -> Reply | OpenStream:
    if received.method == "subscriptions/listen":
        return _SUBSCRIPTION
    if received.tool == STREAMING_TOOL:
        return _LONG_STREAM
    return Reply({"content": [{"type": "text", "text": RESULT_TEXT}], "resultType": "complete"})
