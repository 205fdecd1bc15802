"""A server of `mcp` 2.x that takes only tokens of its own authorization server. It speaks both eras.

Usage: notes.py HOST PORT ISSUER
"""

import sys

import jwt
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer

from testkit.fetch import fetch_json

host, port, issuer = sys.argv[1:]
url = f"http://{host}:{port}/mcp"
[key] = jwt.PyJWKSet.from_dict(fetch_json(f"{issuer}/jwks")).keys


class Verifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = jwt.decode(token, key, ["RS256"], issuer=issuer, audience=url)
        except jwt.InvalidTokenError:
            return None
        scopes = claims["scope"].split()
        return AccessToken(
            token=token, client_id=claims["client_id"], scopes=scopes, subject=claims["sub"], resource=url
        )


auth = AuthSettings(
    issuer_url=issuer, resource_server_url=url, required_scopes=["notes"], validate_token_resource=True
)
server = MCPServer("notes", token_verifier=Verifier(), auth=auth)


@server.tool()
def whoami() -> str:
    return get_access_token().subject


server.run("streamable-http", host=host, port=int(port))
