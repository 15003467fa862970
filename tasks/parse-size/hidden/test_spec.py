import unittest

from sizes import parse_size


class Spec(unittest.TestCase):
    def test_every_unit(self) -> None:
        sizes = [parse_size(f"1{unit}") for unit in ["B", "MB", "GB", "MiB", "GiB"]]
        self.assertEqual(sizes, [1, 10**6, 10**9, 2**20, 2**30])

    def test_letter_case(self) -> None:
        self.assertEqual(parse_size("3kib"), 3072)

    def test_spaces(self) -> None:
        self.assertEqual(parse_size(" 3 kB "), 3000)

    def test_fraction(self) -> None:
        self.assertEqual([parse_size("1.5KiB"), parse_size("1.9B")], [1536, 1])

    def test_negative(self) -> None:
        self.assertRaises(ValueError, parse_size, "-1")
