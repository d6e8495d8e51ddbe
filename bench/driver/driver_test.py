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
        for runtime, figure in ("cogo", 8), ("go", 200), ("tokio", 40), ("boost", 90):
            self.program(runtime, f"echo spawn {figure} ns")
        output = self.drive("spawn", "-r", "2")
        cells = "ns 8.00 ±0% 200 ±0% 40.0 ±0% 90.0 ±0% 0.20 of best"
        self.assertIn(f"spawn 1 {cells} ≤ 0.25 met spawn 2 {cells} ≤ 0.15 MISSED", output)
        turns = ["cogo", "go", "tokio", "boost"]
        self.assertEqual((self.folder / "order").read_text().split(), turns * 2 + turns[::-1] * 2)
        self.assertIn("| 0.20 of best | ≤ 0.15 | MISSED |", (self.folder / "bench.md").read_text())
        bars = ElementTree.parse(self.folder / "bench.svg").findall(".//{*}g/{*}rect")
        self.assertAlmostEqual(float(bars[0].attrib["width"]) / float(bars[1].attrib["width"]),
                               8 / 200, places=2)

    def series(self, runtime: str, metric: str, *figures: float) -> None:
        """A program that prints the next of these figures each time."""
        (self.folder / "order").unlink(missing_ok=True)
        self.program(runtime, f'set -- 0 {" ".join(map(str, figures))}\n'
                              f'shift $(grep -cx {runtime} "{self.folder}/order")\n'
                              f"echo {metric} $1 ns")

    def test_pairing_cancels_a_slow_spell(self) -> None:
        self.series("cogo", "select", 9, 90, 18)
        self.series("go", "select", 10, 100, 20)
        self.assertIn("0.90 of go ≤ 1 met", self.drive("select", "-w1"))

    def test_target_inside_the_interval_is_neither_met_nor_missed(self) -> None:
        # The logarithms of the ratios have a mean of -0.2284 and a deviation of 0.1258.
        self.series("cogo", "select", 7, 8, 9)
        self.series("go", "select", 10, 10, 10)
        self.assertIn("0.80 [0.58, 1.09] of go ≤ 1 unsure", self.drive("select", "-w1"))

    def test_one_run_decides_nothing(self) -> None:
        self.series("cogo", "select", 1)
        self.series("go", "select", 10)
        self.assertIn("0.10 of go ≤ 1 unsure", self.drive("select", "-w1", "-r1"))

    def test_time_limit_still_lets_each_run_once(self) -> None:
        self.program("cogo", "echo mutex 1 ns")
        self.drive("mutex", "-c", "--minutes=1e-9")
        self.assertEqual((self.folder / "order").read_text().split(), ["cogo"] * 2)

    def test_open_loop_gives_all_half_of_the_lowest_capacity(self) -> None:
        for runtime, rate in ("cogo", 9000), ("go", 5000), ("tokio", 7000):
            self.program(runtime, f"echo rate {rate} 1/s")
        load = self.folder / "load"
        load.write_text('#!/bin/sh\nif [ $1 = capacity ]; then $4; else echo latency_p99 $2 us; fi')
        load.chmod(0o755)
        self.assertIn("co_read: p99 2 us 2,500 2,500 2,500", self.drive("open", "-r1"))

    def test_servers_of_a_row_are_loaded_in_turn(self) -> None:
        for runtime, figure in ("cogo", 6), ("go", 10), ("tokio", 8):
            self.program(runtime, f"echo cpu {figure} us")
        load = self.folder / "load"
        load.write_text('#!/bin/sh\nwhile echo && [ -n "$(head -c1)" ]; do\n'
                        f'echo ${{7##*-}} >>"{self.folder}/turns"; done; $7')
        load.chmod(0o755)
        self.assertIn("0.75 of tokio ≤ 1 met 0.60 of go ≤ 0.7 met", self.drive("proxy", "-r2"))
        self.assertEqual((self.folder / "turns").read_text().split()[:7],
                         ["cogo", "tokio", "go", "cogo", "tokio", "go", "cogo"])

    def test_publishing_replaces_only_whole_tables(self) -> None:
        page = self.folder / "page.md"
        page.write_text("".join(f"Prose.\n<!-- table: {title} -->\nold\n<!-- end of table -->\n"
                                for title in ("Real work", "The scheduler")))
        for runtime in "cogo", "go", "tokio":
            self.program(runtime, "echo $1 7 ms")
        words = ("pipeline", "sort", "forkjoin", "spawn", "-r2", "--publish", f"--page={page}")
        self.drive(*words)
        published = page.read_text()
        self.assertIn("| parallel sort | 2 | ms | 7.00 ±0% |", published)
        self.assertEqual((published.count("\nold\n"), published.count("Prose.")), (1, 2))
        self.program("go", "exit 1")
        self.drive(*words, status=1)
        self.assertEqual(page.read_text(), published)

    def test_publishing_into_an_empty_place_keeps_what_follows(self) -> None:
        page = self.folder / "page.md"
        rest = "<!-- end of table -->\nProse.\n<!-- table: Memory -->\n<!-- end of table -->\n"
        page.write_text(f"<!-- table: Real work -->\n{rest}")
        for runtime in "cogo", "go", "tokio":
            self.program(runtime, "echo $1 7 ms")
        self.drive("pipeline", "sort", "forkjoin", "-r1", "--publish", f"--page={page}")
        self.assertTrue(page.read_text().endswith(rest))

    def test_manual_has_a_place_for_each_table(self) -> None:
        page = Path(__file__).parents[2] / "docs/performance.md"
        self.drive("--publish", "--list-programs", f"--page={page}")

    def test_median_and_spread(self) -> None:
        self.program("cogo", f'case $(wc -l <"{self.folder}/order") in\n'
                             "1) n=60;; 2) n=10;; *) n=50;; esac; echo mutex $n ns")
        self.assertIn("mutex 1 ns 50.0 ±50%", self.drive("mutex", "-w", "1", "--cogo-only"))

    def test_speed_up_is_a_lower_bound(self) -> None:
        self.program("cogo", "echo forkjoin $((600 / ($2 + 1))) ms")
        self.assertIn("speed-up 2 x 1.50 ±0% ≥ 1.9 MISSED", self.drive("forkjoin", "-cr2"))

    def test_missing_peer_is_named_and_casts_doubt(self) -> None:
        self.program("cogo", "echo mpmc 1 ns")
        self.program("go", "echo mpmc 10 ns")
        output = self.drive("mpmc", "-r2", "-w1")
        self.assertIn("1.00 ±0% 10.0 ±0% - - 0.10 of best ≤ 0.45 unsure", output)
        self.assertIn("Skipped: bench-tokio was not built", output)

    def test_failed_run_gives_no_figure(self) -> None:
        self.program("cogo", "echo mpmc 1 ns; echo bad checksum >&2; exit 1")
        output = self.drive("mpmc", "-cw1", status=1)
        self.assertIn("FAILED: bench-cogo mpmc 1: bad checksum", output)
        self.assertIn("mpmc 1 ns - ≤ 0.45", output)

    def test_bad_arguments(self) -> None:
        self.assertIn("there is no row 'spwan'", self.drive("spwan", status=2))
        self.assertIn("at least 1", self.drive("-r0", status=2))
        self.assertIn("with 3 workers", self.drive("-w3", status=2))


if __name__ == "__main__":
    unittest.main()
