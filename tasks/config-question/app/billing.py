from collections.abc import Callable

from app.retry import retrying
from app.settings import section


def charge(send: Callable[[], str]) -> str:
    """Sends a charge to the payment provider. The default is 3 attempts, 1 second apart."""
    return retrying(send, **section("payments"))
