import copy
import itertools
import random
import unittest

from slots import Span, free_slots

DAY = (540, 1020)


def minute_by_minute(calendars: list[list[Span]], day: Span, length: int) -> list[Span]:
    busy = {minute for calendar in calendars for span in calendar for minute in range(*span)}
    groups = itertools.groupby(range(*day), key=busy.__contains__)
    runs = [list(minutes) for is_busy, minutes in groups if not is_busy]
    return [(run[0], run[-1] + 1) for run in runs if len(run) >= length]


class TheWholeDocstring(unittest.TestCase):
    def test_a_gap_of_exactly_the_length_counts(self) -> None:
        self.assertEqual(free_slots([[(570, 990)]], DAY, 30), [(540, 570), (990, 1020)])

    def test_meetings_outside_the_day_change_nothing(self) -> None:
        self.assertEqual(free_slots([[(60, 120), (1200, 1260)]], DAY, 30), [DAY])

    def test_a_meeting_of_no_length_splits_nothing(self) -> None:
        self.assertEqual(free_slots([[(700, 700)]], DAY, 30), [DAY])

    def test_bad_arguments_are_refused(self) -> None:
        for arguments in [([], DAY, 0), ([], (600, 540), 30), ([[(1300, 1200)]], DAY, 30)]:
            with self.subTest(arguments), self.assertRaises(ValueError):
                free_slots(*arguments)

    def test_seeded_calendars_agree_with_counting_minutes(self) -> None:
        chance = random.Random(1)
        for _ in range(300):
            starts = [chance.sample(range(60), chance.randrange(4)) for _ in range(3)]
            calendars = [[(at, at + chance.randrange(12)) for at in row] for row in starts]
            before, length = copy.deepcopy(calendars), chance.randrange(1, 8)
            expected = minute_by_minute(calendars, (10, 50), length)
            self.assertEqual(free_slots(calendars, (10, 50), length), expected, before)
            self.assertEqual(calendars, before)
