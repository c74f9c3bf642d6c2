"""Arguments that are sent on as text."""

import argparse
import os


def utf8_text(value: str) -> str:
    """An argparse type, which reads the same in every locale."""
    try:
        return os.fsencode(value).decode()
    except UnicodeDecodeError:
        raise argparse.ArgumentTypeError("it is not UTF-8") from None
