# SPDX-License-Identifier: BSD-3-Clause
"""Runs rdma-core's packaged test suite, unchanged, and fails unless each required test passed.

usage: pyverbs_suite.py PACKAGED_TESTS REQUIRED KIND [the suite's own flags]
"""

import gzip
import importlib
import random
import sys
import unittest
from pathlib import Path


class Result(unittest.TextTestResult):
    """Remembers what passed, and seeds the suite's random choices for each test."""

    passed: set[str] = set()

    def startTest(self, test: unittest.TestCase) -> None:
        random.seed(test.id())
        super().startTest(test)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed.add(test.id())
        super().addSuccess(test)


def unpack(packaged: Path, kind: str) -> Path:
    """Copies the files that are not for other hardware. Debian compresses the larger ones."""
    foreign = ("test_mlx5", "test_cuda") + (() if kind == "efa" else ("test_efa",))
    target = Path("tests").absolute()
    target.mkdir()
    for file in packaged.glob("*.py*"):
        if not file.name.startswith(foreign):
            data = file.read_bytes()
            text = gzip.decompress(data) if file.suffix == ".gz" else data
            (target / file.name.removesuffix(".gz")).write_bytes(text)
    return target


def required_tests(file: Path, kind: str) -> set[str]:
    names = set()
    prefix, applies = "", False
    for line in file.read_text().splitlines():
        words = line.partition("#")[0].split()
        if words and not line[0].isspace():
            prefix, applies = f"tests.test_{words[0]}.test_", kind in words[1:]
        elif applies:
            names.update(prefix + word for word in words)
    return names


def main() -> int:
    packaged, required_file, kind = sys.argv[1:4]
    del sys.argv[1:4]
    tests = unpack(Path(packaged), kind)
    sys.path[:0] = [str(tests.parent), str(tests)]
    importlib.import_module("args_parser").parser.parse_args()
    required = required_tests(Path(required_file), kind)

    # EFA has no connected QPs, which most of the general tests take for granted.
    loader = unittest.defaultTestLoader
    if kind == "efa":
        suite = loader.loadTestsFromNames(sorted(required))
    else:
        suite = loader.loadTestsFromModule(importlib.import_module("tests"))
    result = unittest.TextTestRunner(verbosity=2, resultclass=Result).run(suite)

    missing = sorted(required - Result.passed)
    for name in missing:
        print(f"required, and did not pass: {name}")
    print(f"{len(Result.passed)} passed, {len(required)} required, {len(result.skipped)} skipped")
    return 0 if required and not missing and result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
