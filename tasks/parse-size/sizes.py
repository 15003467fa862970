def parse_size(text: str) -> int:
    return int(text)
