"""Runs the driver on stand-in programs whose figures are known."""
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree


class DriverTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.folder = Path(directory.name)

    def program(self, runtime: str, script: str) -> None:
        path = self.folder / f"bench-{runtime}"
        path.write_text(f'#!/bin/sh\necho {runtime} >>"{self.folder}/order"\n{script}\n')
        path.chmod(0o755)

    def drive(self, *words: str, status: int = 0) -> str:
        """Returns the output with single spaces between the columns."""
        done = subprocess.run([sys.executable, "-B", str(Path(__file__).parent), "bench", *words,
                               f"--programs={self.folder}", f"--output={self.folder}"],
                              capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return " ".join((done.stdout + done.stderr).split())

    def test_ratio_is_to_the_best_peer_and_runtimes_take_turns(self) -> None:
        for runtime, figure in ("cogo", 16), ("go", 200), ("tokio", 40), ("boost", 90):
            self.program(runtime, f"echo spawn {figure} ns")
        output = self.drive("spawn", "-r", "2")
        cells = "ns 16.0 ±0% 200 ±0% 40.0 ±0% 90.0 ±0% 0.40 of best"
        self.assertIn(f"spawn 1 {cells} ≤ 0.5 met spawn 2 {cells} ≤ 0.3 MISSED", output)
        self.assertEqual((self.folder / "order").read_text().split(),
                         ["cogo", "go", "tokio", "boost"] * 4)
        self.assertIn("| 0.40 of best | ≤ 0.3 | MISSED |", (self.folder / "bench.md").read_text())
        bars = ElementTree.parse(self.folder / "bench.svg").findall(".//{*}g/{*}rect")
        self.assertAlmostEqual(float(bars[0].attrib["width"]) / float(bars[1].attrib["width"]),
                               16 / 200, places=2)

    def test_median_and_spread(self) -> None:
        self.program("cogo", f'case $(wc -l <"{self.folder}/order") in\n'
                             "1) n=60;; 2) n=10;; *) n=50;; esac; echo mutex $n ns")
        self.assertIn("mutex 1 ns 50.0 ±50%", self.drive("mutex", "-w", "1", "--cogo-only"))

    def test_speed_up_is_a_lower_bound(self) -> None:
        self.program("cogo", "echo forkjoin $((600 / ($2 + 1))) ms")
        self.assertIn("speed-up 2 x 1.50 ≥ 1.9 MISSED", self.drive("forkjoin", "-cr1"))

    def test_missing_peer_is_named_and_casts_doubt(self) -> None:
        self.program("cogo", "echo mpmc 1 ns")
        self.program("go", "echo mpmc 10 ns")
        output = self.drive("mpmc", "-r1", "-w1")
        self.assertIn("1.00 10.0 - - 0.10 of best ≤ 0.8 met?", output)
        self.assertIn("Skipped: bench-tokio was not built", output)

    def test_failed_run_gives_no_figure(self) -> None:
        self.program("cogo", "echo mpmc 1 ns; echo bad checksum >&2; exit 1")
        output = self.drive("mpmc", "-cw1", status=1)
        self.assertIn("FAILED: bench-cogo mpmc 1: bad checksum", output)
        self.assertIn("mpmc 1 ns - ≤ 0.8", output)

    def test_bad_arguments(self) -> None:
        self.assertIn("there is no row 'spwan'", self.drive("spwan", status=2))
        self.assertIn("at least 1", self.drive("-r0", status=2))
        self.assertIn("with 3 workers", self.drive("-w3", status=2))


if __name__ == "__main__":
    unittest.main()
