"""For anyone who types a column. Each raises an InputError that names the value and its row."""

from truegauge.data.numbers import as_numbers, numbers_or_blank
from truegauge.data.text import as_text
from truegauge.data.times import as_times

__all__ = ["as_numbers", "as_text", "as_times", "numbers_or_blank"]
