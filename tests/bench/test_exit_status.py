"""The benchmark and the soak must exit with 1 unless every figure was measured and met its target."""

import io
import tempfile
import unittest
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from benchmark import __main__ as benchmark
from benchmark.row import Row
from rig.report import Figure
from soaks import __main__ as soaks
from testkit.errors import Fault

Measure = Callable[..., list[Figure]]

MET = Figure("On its target", 1.5, target=1.5)
MISSED = Figure("Over its target", 1.51, target=1.5)
NO_TARGET = Figure("With no target", 99)


def measuring(*figures: Figure) -> Measure:
    return lambda *_, **__: list(figures)


def failing(*_: object, **__: object) -> list[Figure]:
    raise Fault("a wrong answer")


def exit_status(main: Callable[[], int], measure: Measure) -> int:
    """Runs a command whose only case is `measure`, so that neither a gateway nor a load is needed."""
    with (
        tempfile.TemporaryDirectory() as output,
        patch("rig.machine.OUTPUT", Path(output)),
        patch("rig.report.OUTPUT", Path(output)),
        patch("rig.command.prepare", return_value=Path("unused")),
        patch.object(benchmark, "ROWS", [Row("case", "A case", measure)]),
        patch.object(soaks, "SOAKS", {"case": measure}),
        patch("sys.argv", ["command"]),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        return main()


class ExitStatus(unittest.TestCase):
    def assert_both_exit_with(self, status: int, measure: Measure) -> None:
        for command in (benchmark, soaks):
            with self.subTest(command.__package__):
                self.assertEqual(exit_status(command.main, measure), status)

    def test_met_targets_exit_with_0(self) -> None:
        self.assert_both_exit_with(0, measuring(MET))

    def test_a_figure_with_no_target_is_not_a_miss(self) -> None:
        self.assert_both_exit_with(0, measuring(MET, NO_TARGET))

    def test_one_missed_target_exits_with_1(self) -> None:
        self.assert_both_exit_with(1, measuring(MET, MISSED, NO_TARGET))

    def test_a_failed_measurement_exits_with_1(self) -> None:
        self.assert_both_exit_with(1, failing)
