"""What a row of the benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass

from rig.case import Case
from rig.report import Figure
from testkit.workspace import Workspace


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: Callable[[Workspace, "Row"], list[Figure]]
    # A function, so that only the rows that run build their bodies.
    case: Callable[[], Case] = Case
    target: float | None = None
    aim: float | None = None
    rounds: int = 2
    seconds: float = 1
    charted: bool = False
    # Measures the profile-guided binary that is released, in place of the plain one.
    guided: bool = False
    quick: bool = False

    def figure(self, value: float, unit: str, note: str, **samples: object) -> Figure:
        return Figure(self.title, value, unit, self.target, self.aim, note, samples)


Measure = Callable[[Workspace, Row], list[Figure]]
