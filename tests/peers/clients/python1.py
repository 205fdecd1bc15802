"""The client of `mcp` 1.27."""

import asyncio

import httpx
from browser_auth import browser_auth
from commands import Commands, Json, sample, serve, wire
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client


class Connection(Commands):
    async def connect(self, url: str, token: str | None, signs_in: bool = False) -> str:
        enter = self.stack.enter_async_context
        auth = await enter(browser_auth(url)) if signs_in else None
        self.http = await enter(httpx.AsyncClient(auth=auth, timeout=60, trust_env=False))
        await self.use_token(token)
        read, write, _ = await enter(streamable_http_client(url, http_client=self.http))
        callbacks = {"sampling_callback": sample, "elicitation_callback": self.elicit}
        self.client = await enter(ClientSession(read, write, message_handler=self.on_message, **callbacks))
        return (await self.client.initialize()).protocolVersion

    async def cancel(self, tool: str, arguments: Json) -> Json | str:
        # This SDK neither tells the server of a cancelled call, nor has a public way to learn its id.
        params = types.CancelledNotificationParams(requestId=self.client._request_id)
        outcome = await super().cancel(tool, arguments)
        await self.client.send_notification(
            types.ClientNotification(types.CancelledNotification(params=params))
        )
        return outcome

    async def start_task(self, tool: str, arguments: Json) -> str:
        return (await self.client.experimental.call_tool_as_task(tool, arguments)).task.taskId

    async def finish_task(self, id: str) -> Json:
        result = await self.client.experimental.get_task_result(id, types.CallToolResult)
        return {"task": wire(await self.client.experimental.get_task(id)), "result": wire(result)}

    async def cancel_task(self, id: str) -> Json:
        return wire(await self.client.experimental.cancel_task(id))

    async def list_tasks(self) -> list[Json]:
        return wire(await self.client.experimental.list_tasks())["tasks"]


asyncio.run(serve(Connection))
