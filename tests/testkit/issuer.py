"""An issuer of access tokens. It has no endpoint, so the gateway reads its key set from a file."""

import time
from collections.abc import Mapping

from .encoding import Json
from .jose import algorithm, public_jwk, sign_jwt
from .keys import PrivateKey, new_p256_key

TOKEN_LIFETIME = 3600


class Issuer:
    def __init__(
        self, name: str = "https://issuer.test", key: PrivateKey | None = None, key_id: str = "test"
    ) -> None:
        self.name = name
        self._key = key or new_p256_key()
        self._key_id = key_id

    def key_set(self) -> Json:
        parameters = {"alg": algorithm(self._key), "use": "sig", "kid": self._key_id}
        return {"keys": [public_jwk(self._key) | parameters]}

    def token(self, audience: str, **claims: object) -> str:
        """Returns a valid token, with `claims` laid over the usual ones."""
        usual = {
            "iss": self.name,
            "aud": audience,
            "sub": "test-user",
            "client_id": "test-agent",
            "exp": int(time.time()) + TOKEN_LIFETIME,
        }
        return self.sign(usual | claims)

    def id_token(self, client_id: str, **claims: object) -> str:
        now = int(time.time())
        usual = {"iss": self.name, "aud": client_id, "iat": now, "exp": now + TOKEN_LIFETIME}
        return sign_jwt(self._key, {"typ": "JWT", "kid": self._key_id}, usual | claims)

    def sign(self, claims: Mapping[str, object]) -> str:
        """Returns a token with exactly these claims."""
        return sign_jwt(self._key, {"typ": "at+jwt", "kid": self._key_id}, claims)


def agent_name(number: int) -> str:
    return f"agent-{number:06}"


def user_name(number: int) -> str:
    return f"user-{number:06}"
