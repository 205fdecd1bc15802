"""Tools with typed results, for which either Python SDK derives the `outputSchema`. All data is synthetic."""

import asyncio
from importlib.metadata import version
from typing import Annotated, Literal

import common
from pydantic import BaseModel, ConfigDict, Field

if version("mcp").startswith("1."):
    from mcp.server.fastmcp import FastMCP as Server
else:
    from mcp.server.mcpserver import MCPServer as Server


class Customer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: int
    tier: Literal["gold", "basic"]
    ssn: Annotated[str, Field(pattern=r"^\d{3}-\d{2}-\d{4}$")]
    email: Annotated[str, Field(pattern=r"^\S+@\S+$")]


class Page(BaseModel):
    rows: Annotated[list[Customer], Field(min_length=2)]


CUSTOMERS = [
    Customer(id=101, tier="gold", ssn="000-00-0001", email="one@example.com"),
    Customer(id=102, tier="basic", ssn="000-00-0002", email="two@example.com"),
]

server = Server("typed")


@server.tool()
def page() -> Page:
    return Page(rows=CUSTOMERS)


@server.tool()
def customers() -> list[Customer]:
    """The SDK wraps a list as `{"result": ...}`, and sends a block of text for each element."""
    return CUSTOMERS


asyncio.run(common.serve(server.streamable_http_app(), lifespan="on"))
