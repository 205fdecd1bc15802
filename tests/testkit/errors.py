"""How a check fails outside pytest."""


class Fault(Exception):
    """A wrong answer or a failed process, after which no result can be trusted."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Fault(message)
