import unittest

from sizes import parse_size


class Sizes(unittest.TestCase):
    def test_plain(self) -> None:
        self.assertEqual(parse_size("512"), 512)

    def test_units(self) -> None:
        self.assertEqual([parse_size("2kB"), parse_size("2KiB")], [2000, 2048])
