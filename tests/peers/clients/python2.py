"""The client of `mcp` 2.x, which detects the protocol era itself."""

import asyncio

import httpx2
from commands import Commands, browse, sample, serve
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS


class Connection(Commands):
    subscription = None

    async def connect(self, url: str, token: str | None, signs_in: bool = False) -> str:
        enter = self.stack.enter_async_context
        auth = BrowserAuth("Synthetic client", open_url=browse) if signs_in else None
        self.http = await enter(httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False))
        await self.use_token(token)
        transport = streamable_http_client(url, http_client=self.http)
        callbacks = {"sampling_callback": sample, "elicitation_callback": self.elicit}
        self.client = await enter(
            Client(transport, mode="auto", message_handler=self.on_message, **callbacks)
        )
        return self.client.protocol_version

    async def subscribe(self, uri: str) -> None:
        if self.client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            listening = self.client.listen(resource_subscriptions=[uri])
            self.subscription = await self.stack.enter_async_context(listening)
        else:
            await super().subscribe(uri)

    async def next_update(self) -> str | None:
        return (await anext(self.subscription)).uri if self.subscription else await super().next_update()


asyncio.run(serve(Connection))
