"""One line of a plan's explanation."""

from typing import NamedTuple


class Choice(NamedTuple):
    subject: str
    value: str
    reason: str
