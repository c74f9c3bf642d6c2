"""The argparse types that several commands share."""

import argparse
import contextlib
import math
import os


def utf8_text(value: str) -> str:
    """It reads the same in every locale."""
    try:
        return os.fsencode(value).decode()
    except UnicodeDecodeError:
        raise argparse.ArgumentTypeError("it is not UTF-8") from None


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a count")
    return int(text)


def duration(text: str, unit: str = "seconds") -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of {unit}, such as 7")
