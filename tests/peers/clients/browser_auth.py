"""What an application gives `mcp` 1.27 so that it can register and sign in. Version 2 has this built in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

from commands import browse
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken


class MemoryStorage:
    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client: OAuthClientInformationFull) -> None:
        self.client = client


@asynccontextmanager
async def browser_auth(url: str) -> AsyncIterator[OAuthClientProvider]:
    answers: asyncio.Queue[dict[str, str]] = asyncio.Queue()

    async def serve_callback(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = (await reader.read(1 << 16)).decode()
        if request.startswith("GET /callback?"):
            answers.put_nowait(dict(parse_qsl(urlsplit(request.split()[1]).query)))
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can close this tab.")
        writer.close()

    async def wait_for_code() -> tuple[str, str]:
        answer = await answers.get()
        if "error" in answer:
            raise PermissionError(answer["error"])
        return answer["code"], answer["state"]

    async with await asyncio.start_server(serve_callback, "127.0.0.1", 0) as server:
        _, port = server.sockets[0].getsockname()
        redirect_uri = f"http://127.0.0.1:{port}/callback"
        metadata = OAuthClientMetadata(client_name="Synthetic client", redirect_uris=[redirect_uri])
        yield OAuthClientProvider(url, metadata, MemoryStorage(), browse, wait_for_code)
