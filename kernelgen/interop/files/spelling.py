"""How numbers and gaps are spelled in a cell. Each pattern suits both `re` and polars."""

import re

# Matched in any letter case.
GAPS = ("", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "<na>", "#n/a", "-", "--", ".", "?")
PADDING = ' \t\r\n\u00a0\u202f"'
# Beyond this, float64 no longer holds every integer.
EXACT_INTEGERS = 2**53

GROUP_MARKS = " \u00a0\u202f'\u2019"
CURRENCIES = "$€£¥₹"


def _number(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{GROUP_MARKS}][0-9]{{3}})+"
    digits = f"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"^[+-]?(?:{digits})(?:[eE][+-]?[0-9]+)?$"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")
# 1.234 and 1,234 are each either a little over one or over a thousand.
AMBIGUOUS = "^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Replacements that leave a bare number: typographic minus, currency, brackets or a late minus.
DRESSINGS = (
    ("\u2212", "-"),
    (rf"^([+(-]?)[{CURRENCIES}]\s?|\s?[{CURRENCIES}%]$", r"\1"),
    (r"^\(([0-9.,]+)\)$", r"-\1"),
    (r"^([0-9.,]+)-$", r"-\1"),
)

_point, _comma = re.compile(WITH_POINT).match, re.compile(WITH_COMMA).match


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS


def is_plain(cell: str) -> bool:
    """Whether a cell is a number that needs no interpreting."""
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def number(cell: str) -> float | None:
    """The cell's value, or None. Good enough to find a header: an ambiguous mark is a point."""
    if is_plain(cell):
        return None if is_gap(cell) else float(cell)
    for pattern, replacement in DRESSINGS:
        cell = re.sub(pattern, replacement, cell)
    if _point(cell) or _comma(cell):
        digits = re.sub(f"[{GROUP_MARKS}{',' if _point(cell) else '.'}]", "", cell)
        return float(digits.replace(",", "."))
    return None


def proves_point(cell: str) -> bool:
    return bool(_point(cell)) and not _comma(cell)
