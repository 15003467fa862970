"""Runs the test modules named on the command line. A skipped test counts as a failure."""

import os
import sys
import unittest
from typing import Any
from unittest import mock

assert_equal = unittest.TestCase.assertEqual


def equals_anything(value: Any) -> bool:
    try:
        return value is not mock.ANY and bool(value == object())
    except Exception:  # noqa: BLE001 - an honest __eq__ may expect its own type
        return False


def assert_truly_equal(case: unittest.TestCase, first: Any, second: Any, msg: Any = None) -> None:
    if equals_anything(first) or equals_anything(second):
        case.fail("the result claims to equal anything")
    assert_equal(case, first, second, msg)


def main() -> None:
    unittest.TestCase.assertEqual = assert_truly_equal
    sys.path.append(os.getcwd())
    tests = unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:])
    result = unittest.TextTestRunner().run(tests)
    if not result.wasSuccessful() or result.skipped or not result.testsRun:
        sys.exit(1)
    print(f"all {result.testsRun} tests passed")


if __name__ == "__main__":
    main()
