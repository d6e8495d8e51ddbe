"""Parses the metrics, the trace and the report of stack use."""
import collections
import json
import os
import re
import time
import unittest
from typing import Any

from driving import AWKWARD, HAS_BACKTRACES, OPTIMISED, SubjectTest

AWKWARD_IN_JSON = 'a"b\\c\nd%s%n\x1b[0m é \\xff\\xc0\\xaf'
LABEL = r'[a-z]+="[a-z_0-9]+"'


class Metrics(SubjectTest):
    def parse(self, text: str) -> dict[str, int]:
        """By the rules of the exposition format: a family is declared once, and is contiguous."""
        samples: dict[str, int] = {}
        families: list[str] = []
        self.assertTrue(text.endswith("\n"))
        for line in text.splitlines():
            if declared := re.fullmatch(r"# TYPE (cogo_[a-z_]+) (counter|gauge)", line):
                self.assertNotIn(declared[1], families)
                self.assertEqual(declared[1].endswith("_total"), declared[2] == "counter")
                families.append(declared[1])
            elif not re.fullmatch(r"# HELP cogo_[a-z_]+ [^\\]+", line):
                sample = re.fullmatch(rf"({families[-1]}(?:{{{LABEL}(?:,{LABEL})*}})?) (\d+)", line)
                assert sample, line
                self.assertNotIn(sample[1], samples)
                samples[sample[1]] = int(sample[2])
        return samples

    def test_totals_and_workers(self) -> None:
        for workers in 1, 2, 8:
            text, _ = self.scenario("metrics", COGO_WORKERS=str(workers), COGO_SPARES="0")
            samples = self.parse(text)
            self.assertEqual(samples["cogo_spawns_total"], 6)
            self.assertEqual(samples['cogo_tasks{state="waiting"}'], 6)
            self.assertEqual(samples['cogo_waiting_tasks{reason="receive"}'], 6)
            self.assertEqual(samples['cogo_waiting_tasks{reason="send"}'], 0)
            self.assertEqual(samples["cogo_stack_bytes"], 3 * 256 * 1024)
            self.assertGreater(samples['cogo_worker_saved_stack_bytes{worker="0"}'], 0)
            self.assertEqual(sum(samples[f'cogo_worker_tasks{{worker="{index}",state="waiting"}}']
                                 for index in range(workers)), 6)


class Traces(SubjectTest):
    def events(self, file: str = "trace.json") -> list[Any]:
        with open(os.path.join(self.folder, file), encoding="utf-8") as text:
            return list(json.load(text)["traceEvents"])

    def turns(self, file: str = "trace.json") -> set[str]:
        return {event["name"] for event in self.events(file) if event["ph"] == "B"}

    def check_structure(self, events: list[Any]) -> None:
        """Slices alternate on each track, waits pair up, and each flow has an id of its own."""
        tracks = {event["tid"] for event in events if event.get("name") == "thread_name"}
        running: dict[int, int] = {}
        latest: dict[int, float] = collections.defaultdict(float)
        waits: dict[int, str] = {}
        flows: set[int] = set()
        causes: dict[int, int] = {}
        for event in (each for each in events if each["ph"] != "M"):
            self.assertIn(event["tid"], tracks)
            if event["ph"] in "BE":
                self.assertGreaterEqual(event["ts"], latest[event["tid"]])
                latest[event["tid"]] = event["ts"]
                self.assertEqual(event["tid"] in running, event["ph"] == "E")
            if event["ph"] == "B":
                self.assertNotIn(event["args"]["task"], running.values())
                running[event["tid"]] = event["args"]["task"]
            elif event["ph"] == "E":
                del running[event["tid"]]
            elif event["ph"] == "b":
                waits[event["id"]] = event["name"]
            elif event["ph"] == "e":
                self.assertEqual(waits.pop(event["id"]), event["name"])
            if event.get("flow_out"):
                self.assertNotIn(event["bind_id"], flows)
                flows.add(event["bind_id"])
                causes[event["args"]["task"]] = event["bind_id"]
            if event.get("flow_in"):
                self.assertEqual(causes.pop(event["args"]["task"]), event["bind_id"])
        self.assertEqual((running, waits), ({}, {}))

    def test_tasks_waits_and_wakeups(self) -> None:
        for workers in "1", "2", "8":
            self.scenario("conversation", "1000", COGO_TRACE=" trace.json ", COGO_WORKERS=workers)
            events = self.events()
            self.check_structure(events)
            self.assertIn(AWKWARD_IN_JSON, self.turns())
            self.assertEqual("converse" in self.turns(), HAS_BACKTRACES)
            counts = collections.Counter((event["ph"], event.get("name")) for event in events)
            self.assertEqual(counts["X", "spawn"], 2)
            self.assertEqual(counts["b", "sleep"], 1)
            self.assertGreaterEqual(counts["b", "send"] + counts["b", "receive"], 999)
            self.assertGreaterEqual(counts["X", "wake"], 1000)
            self.assertGreaterEqual(sum("flow_in" in event for event in events), 1000)

    def test_steals(self) -> None:
        self.scenario("theft", COGO_TRACE="trace.json", COGO_SPARES="0")
        events = self.events()
        tracks = {event["tid"]: event["args"]["name"] for event in events if "tid" in event
                  and event["ph"] == "M"}
        steal = next(event for event in events if event.get("name") == "steal")
        self.assertEqual(tracks[steal["tid"]], f"worker {1 - steal['args']['from_worker']}")

    def test_the_limit_holds(self) -> None:
        for text, limit in ("4k", 4096), (" 1 MiB", 1 << 20):
            self.scenario("conversation", "20000", COGO_TRACE="trace.json", COGO_TRACE_LIMIT=text)
            self.assertIn(os.path.getsize(f"{self.folder}/trace.json"), range(limit - 2048, limit))
            self.assertEqual(self.events()[-1]["name"], "the trace has reached its limit")

    def test_a_killed_program_leaves_a_trace(self) -> None:
        process = self.start(OPTIMISED, "lingering", "10", COGO_TRACE="trace.json")
        self.await_ready(process)
        deadline = time.monotonic() + 60
        with open(f"{self.folder}/trace.json", "rb") as file:
            while os.pread(file.fileno(), 1 << 20, 0).count(b'"exit"') < 2:
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.02)
        process.kill()
        process.wait()
        self.check_structure(self.events())

    def test_a_part_of_a_run(self) -> None:
        self.scenario("traced_in_part", "10")
        self.assertIn(AWKWARD_IN_JSON, self.turns("part.json"))
        self.assertFalse({"before", "after"} & self.turns("part.json"))

    def test_a_child_writes_its_own(self) -> None:
        self.scenario("forking", "10", COGO_TRACE="trace.json")
        parent, child = sorted(os.listdir(self.folder))
        self.assertIn(AWKWARD_IN_JSON, self.turns(parent))
        self.assertEqual(self.turns(child), {"in the child"})


class StackUse(SubjectTest):
    def test_each_function_gets_its_own_depth(self) -> None:
        report, at_exit = self.scenario("stack_use", COGO_REPORT_STACKS="yes")
        self.assertEqual(report, at_exit)
        rows = [line.split(None, 4) for line in report.splitlines()[2:]]
        expected = [(100, 256, 4, "deep")] * 2 + [(40, 128, 1, "deep_and_alive")]
        expected += [(0, 16, 4, "shallow")] * 2
        self.assertEqual(len(rows), len(expected), report)
        for row, (depth, suggested, count, function) in zip(rows, expected):
            self.assertTrue(depth < float(row[0]) < depth + 8, report)
            self.assertEqual((int(row[2]), int(row[3])), (suggested, count), report)
            self.assertTrue(row[4].split()[0] == function or not HAS_BACKTRACES, report)
        self.assertEqual(report.count(f" {AWKWARD} (shared stack)\n"), 2)

    def test_nothing_is_measured_unasked(self) -> None:
        self.assertEqual(self.scenario("stack_use"), ("", ""))


unittest.main()
