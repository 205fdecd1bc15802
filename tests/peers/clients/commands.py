"""The command loop, and what both Python SDKs spell alike. harness/clients.py lists the commands."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from typing import Any

from mcp import types
from pydantic import BaseModel

Json = dict[str, Any]


def wire(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def sample(_: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text=f"sampled: {params.messages[0].content.text}")
    return types.CreateMessageResult(role="assistant", model="synthetic", content=content)


async def browse(url: str) -> None:
    """Asks whoever reads the log to open a browser."""
    print(json.dumps({"message": "browse", "url": url}), file=sys.stderr, flush=True)


class Commands:
    """A subclass's `connect` sets `http` and `client`, and leaves what must be closed on `stack`."""

    http: Any
    client: Any

    def __init__(self, stack: AsyncExitStack) -> None:
        self.stack = stack
        self.updates: asyncio.Queue[str] = asyncio.Queue()
        self.answer: Json = {"action": "accept", "content": {"name": "synthetic"}}
        self.elicitations: list[Json] = []

    async def elicit(self, _: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.elicitations.append(wire(params))
        if params.mode == "url":
            await browse(params.url)
            return types.ElicitResult(action=self.answer["action"])
        return types.ElicitResult(**self.answer)

    async def answer_with(self, result: Json) -> None:
        self.answer = result

    async def elicited(self) -> list[Json]:
        return self.elicitations

    async def on_message(self, message: object) -> None:
        notification = getattr(message, "root", message)
        if isinstance(notification, types.ResourceUpdatedNotification):
            self.updates.put_nowait(str(notification.params.uri))

    async def use_token(self, token: str | None) -> None:
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"

    async def call(self, tool: str, arguments: Json) -> Json:
        steps = []

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            steps.append(progress)

        result = await self.client.call_tool(tool, arguments, progress_callback=on_progress)
        return {"result": wire(result), "progress": steps}

    async def cancel(self, tool: str, arguments: Json) -> Json | str:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            call.cancel()

        call = asyncio.create_task(self.client.call_tool(tool, arguments, progress_callback=on_progress))
        await asyncio.wait([call])
        return "cancelled" if call.cancelled() else wire(call.result())

    async def list(self, kind: str) -> list[Json]:
        fetch = getattr(self.client, "list_" + kind.replace("Templates", "_templates"))
        entries, cursor = [], None
        while True:
            page = wire(await fetch(cursor=cursor))
            entries += page[kind]
            if (cursor := page.get("nextCursor")) is None:
                return entries

    async def read(self, uri: str) -> object:
        return wire(await self.client.read_resource(uri))["contents"]

    async def prompt(self, name: str, arguments: Json) -> Json:
        return wire(await self.client.get_prompt(name, arguments))

    async def complete(self, prompt: str, argument: str, value: str) -> Json:
        reference = types.PromptReference(type="ref/prompt", name=prompt)
        return wire(await self.client.complete(reference, {"name": argument, "value": value}))["completion"]

    async def subscribe(self, uri: str) -> None:
        await self.client.subscribe_resource(uri)

    async def next_update(self) -> str | None:
        try:
            return await asyncio.wait_for(self.updates.get(), 0.25)
        except TimeoutError:
            return None


def describe(error: BaseException) -> Json:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(getattr(error, "error", None), types.ErrorData):
        return wire(error.error)
    headers = getattr(getattr(error, "response", None), "headers", {})
    return {"message": repr(error), "challenge": headers.get("www-authenticate")}


def answer(**content: object) -> None:
    print(json.dumps(content), flush=True)


async def serve(connection_type: type[Commands]) -> None:
    commands = asyncio.StreamReader(limit=1 << 26)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(commands), sys.stdin
    )
    while not commands.at_eof():
        try:
            async with AsyncExitStack() as stack:
                await obey(commands, connection_type(stack))
        except Exception as error:
            answer(error=describe(error) | {"lost_connection": True})
        else:
            answer(value=None)


async def obey(commands: asyncio.StreamReader, connection: Commands) -> None:
    """Serves one connection. It raises if the connection fails to open, or the SDK tears it down."""
    async for line in commands:
        arguments = json.loads(line)
        if (name := arguments.pop("do")) == "close":
            return
        try:
            answer(value=await getattr(connection, name)(**arguments))
        except Exception as error:
            if name == "connect":
                raise
            answer(error=describe(error))
