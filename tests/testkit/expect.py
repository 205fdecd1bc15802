"""The answer that a request should get."""

from dataclasses import dataclass

from .errors import require


@dataclass(frozen=True)
class Expect:
    """An answer's status, and its whole body or a part that it must hold."""

    text: bytes
    status: int = 200
    whole: bool = True

    def is_met(self, status: int, body: bytes) -> bool:
        if status != self.status:
            return False
        return body == self.text if self.whole else self.text in body

    def check(self, status: int, body: bytes) -> None:
        require(self.is_met(status, body), f"a wrong answer: {status} {body[:400]!r}")


def refusal(reason: str, status: int = 200) -> Expect:
    return Expect(f'"reason":"{reason}"'.encode(), status, whole=False)
