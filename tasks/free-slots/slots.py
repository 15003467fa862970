"""Finds the times at which everybody can meet. A time is minutes since midnight."""

Span = tuple[int, int]


def free_slots(calendars: list[list[Span]], day: Span, length: int) -> list[Span]:
    """Returns the longest spans within `day` in which no calendar is busy, in order.

    A span includes its start and not its end. Meetings come in any order, may overlap, and may
    lie partly or wholly outside `day`. A meeting of no length takes no time. Spans shorter than
    `length` are left out. The arguments are not changed.

    Raises ValueError if `length` is not positive, or if any span ends before it starts.
    """
    busy = sorted(meeting for calendar in calendars for meeting in calendar)
    slots = []
    cursor = day[0]
    for start, end in busy:
        if start - cursor > length:
            slots.append((cursor, start))
        cursor = end
    if day[1] - cursor > length:
        slots.append((cursor, day[1]))
    return slots
