import unittest

from slots import free_slots

DAY = (540, 1020)


class FreeSlots(unittest.TestCase):
    def test_an_empty_day_is_one_slot(self) -> None:
        self.assertEqual(free_slots([[], []], DAY, 30), [DAY])

    def test_a_meeting_splits_the_day(self) -> None:
        self.assertEqual(free_slots([[(600, 660)]], DAY, 30), [(540, 600), (660, 1020)])

    def test_a_meeting_inside_another_frees_nothing(self) -> None:
        calendars = [[(540, 900)], [(600, 630)]]
        self.assertEqual(free_slots(calendars, DAY, 30), [(900, 1020)])
