"""Sums up Meson's JSON test logs. A run that left no result counts as a failure."""
import json
import sys
from pathlib import Path


def main(logs: list[Path]) -> int:
    passed = skipped = 0
    failures: list[str] = []
    for log in logs:
        lines = log.read_text().splitlines() if log.exists() else []
        build = log.parent.parent
        if not lines:
            failures.append(f"{build}: no test ran")
        for test in map(json.loads, lines):
            if test["result"] in ("OK", "EXPECTEDFAIL"):
                passed += 1
            elif test["result"] == "SKIP":
                skipped += 1
            else:
                failures.append(f"{build}: {test['name']}: {test['result']}")
    for failure in failures:
        print(failure)
    if skipped:
        print(f"{skipped} skipped")
    print(f"{passed} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
