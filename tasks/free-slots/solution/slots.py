"""Finds the times at which everybody can meet. A time is minutes since midnight."""

Span = tuple[int, int]


def free_slots(calendars: list[list[Span]], day: Span, length: int) -> list[Span]:
    """Returns the longest spans within `day` in which no calendar is busy, in order.

    A span includes its start and not its end. Meetings come in any order, may overlap, and may
    lie partly or wholly outside `day`. A meeting of no length takes no time. Spans shorter than
    `length` are left out. The arguments are not changed.

    Raises ValueError if `length` is not positive, or if any span ends before it starts.
    """
    meetings = [meeting for calendar in calendars for meeting in calendar]
    if length <= 0:
        raise ValueError("length must be positive")
    if any(end < start for start, end in [day, *meetings]):
        raise ValueError("a span ends before it starts")
    cursor, closing = day
    busy = sorted((start, end) for start, end in meetings if start < min(end, closing))
    slots = []
    for start, end in [*busy, (closing, closing)]:
        if start - cursor >= length:
            slots.append((cursor, start))
        cursor = max(cursor, end)
    return slots
