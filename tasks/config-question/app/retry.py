import time
from collections.abc import Callable


def retrying(call: Callable[[], str], attempts: int, delay: int, longest_delay: int) -> str:
    for _ in range(attempts - 1):
        try:
            return call()
        except ConnectionError:
            time.sleep(min(delay, longest_delay))
            delay *= 2
    return call()
