"""A server built on `mcp` 2.x. It speaks both protocol eras, or with `--stateless-only` just the newer."""

import asyncio
import sys
import uuid
from collections.abc import Awaitable, Callable

import common
from common import Json, text
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext as Context
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Receive, Scope, Send

ASK_NAME = {"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": common.FORM}}
# Longer than the gateway lets a client keep a filtered answer.
CACHEABLE = {"ttlMs": 3_600_000, "cacheScope": "public"}
UNSUPPORTED_PROTOCOL_VERSION = -32022

bus = InMemorySubscriptionBus()
tasks: dict[str, Json] = {}


def ask_model(prompt: str) -> Json:
    return {
        "method": "sampling/createMessage",
        "params": {"messages": [common.user_says(prompt)], "maxTokens": 9},
    }


def needs(request: Json, state: str | None = None) -> types.InputRequiredResult:
    return types.InputRequiredResult(input_requests={"question": request}, request_state=state)


def lister(kind: str, result_type: type) -> Callable[..., Awaitable[types.Result]]:
    async def handle(_: Context, params: types.PaginatedRequestParams | None) -> types.Result:
        return result_type.model_validate(common.page(kind, params and params.cursor) | CACHEABLE)

    return handle


async def call_modern_tool(params: types.CallToolRequestParams) -> Json | types.Result | None:
    arguments, reply = params.arguments or {}, (params.input_responses or {}).get("question")
    match params.name, params.request_state:
        case "trigger-sampling-request", _:
            return text(reply.content.text) if reply else needs(ask_model(arguments["prompt"]))
        case "trigger-elicitation-request", _:
            return text(reply.content["name"]) if reply else needs(ASK_NAME)
        case "interview", None:
            return needs(ASK_NAME, "asked «name»")
        case "interview", "asked «name»":
            return needs(ask_model(reply.content["name"]), "asked «model»")
        case "interview", "asked «model»":
            return text(reply.content.text)
        case "ask-repeatedly", state:
            asked = int(state or 0)
            return text("Done.") if asked == arguments["rounds"] else needs(ASK_NAME, str(asked + 1))
        case "toggle-subscriber-updates", _:
            await bus.publish(ResourceUpdated(common.DOCUMENT))
            return text("Sent.")
        case "simulate-research-query", _:
            return start_task(arguments["topic"])
    return None


async def call_legacy_tool(context: Context, params: types.CallToolRequestParams) -> Json | None:
    session, related = context.session, {"related_request_id": context.request_id}
    match params.name:
        case "trigger-sampling-request":
            messages = [types.SamplingMessage(**common.user_says(params.arguments["prompt"]))]
            return text((await session.create_message(messages, max_tokens=9, **related)).content.text)
        case "trigger-elicitation-request":
            return text((await session.elicit_form("Name?", common.FORM, **related)).content["name"])
        case "toggle-subscriber-updates":
            await session.send_resource_updated(common.DOCUMENT)
            return text("Sent.")
        case "drop-stream":
            await session.report_progress(1)
            await context.close_sse_stream()
            await session.report_progress(2)
            return text("Resumed.")
    return None


async def call_tool(context: Context, params: types.CallToolRequestParams) -> Json | types.Result:
    is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    result = await (call_modern_tool(params) if is_modern else call_legacy_tool(context, params))
    result = result or await common.call_plain_tool(
        params.name, params.arguments or {}, context.session.report_progress
    )
    return types.CallToolResult(**result) if isinstance(result, dict) and "content" in result else result


async def read_resource(_: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    return types.ReadResourceResult.model_validate(common.contents(params.uri) | CACHEABLE)


async def get_prompt(_: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    return types.GetPromptResult(messages=[common.user_says(f"Describe {params.arguments}")])


async def complete(_: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
    return types.CompleteResult(completion=common.completion(params.argument.value))


async def accept(_: Context, __: object) -> types.EmptyResult:
    return types.EmptyResult()


# The SDK has no server side for the tasks extension, so here is a small one.


class TaskParams(types.RequestParams):
    task_id: str


def start_task(topic: str) -> Json:
    moment = "2026-01-01T00:00:00Z"
    task = {"taskId": uuid.uuid4().hex, "createdAt": moment, "lastUpdatedAt": moment, "ttlMs": 60_000}
    task |= {"pollIntervalMs": 10, "statusMessage": topic}
    tasks[task["taskId"]] = task | {"status": "input_required", "inputRequests": {"question": ASK_NAME}}
    return task | {"resultType": "task", "status": "working"}


async def get_task(_: Context, params: TaskParams) -> Json:
    return tasks[params.task_id] | {"resultType": "complete"}


async def end_task(context: Context, params: TaskParams) -> types.EmptyResult:
    task = tasks[params.task_id]
    del task["inputRequests"]
    if context.method == "tasks/cancel":
        task["status"] = "cancelled"
    else:
        task |= {"status": "completed", "result": text(f"Research Report: {task['statusMessage']}")}
    return types.EmptyResult()


server = Server(
    "python2",
    on_list_tools=lister("tools", types.ListToolsResult),
    on_list_prompts=lister("prompts", types.ListPromptsResult),
    on_list_resources=lister("resources", types.ListResourcesResult),
    on_list_resource_templates=lister("resourceTemplates", types.ListResourceTemplatesResult),
    on_call_tool=call_tool,
    on_read_resource=read_resource,
    on_get_prompt=get_prompt,
    on_completion=complete,
    on_subscribe_resource=accept,
    on_unsubscribe_resource=accept,
    on_subscriptions_listen=ListenHandler(bus),
)
server.extensions["io.modelcontextprotocol/tasks"] = {}
server.add_request_handler("tasks/get", TaskParams, get_task)
server.add_request_handler("tasks/update", TaskParams, end_task)
server.add_request_handler("tasks/cancel", TaskParams, end_task)


async def refuse_sessions(context: Context, call_next: Callable[[Context], Awaitable[object]]) -> object:
    if context.method == "initialize":
        requested = context.params["protocolVersion"]
        versions = {"supported": list(MODERN_PROTOCOL_VERSIONS), "requested": requested}
        raise MCPError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", versions)
    return await call_next(context)


if "--stateless-only" in sys.argv:
    server.middleware.append(refuse_sessions)

app = server.streamable_http_app(event_store=common.Events(), retry_interval=50)
stalled: set[bytes] = set()


async def stalling_app(scope: Scope, receive: Receive, send: Send) -> None:
    """Leaves the first request with each value of `X-Stall-Once` unanswered."""
    key = dict(scope.get("headers", [])).get(b"x-stall-once")
    if key is None or key in stalled:
        await app(scope, receive, send)
        return
    stalled.add(key)
    while (await receive())["type"] != "http.disconnect":
        pass


asyncio.run(common.serve_stdio(server) if common.IS_STDIO else common.serve(stalling_app, lifespan="on"))
