"""The flags that `replay` and `diff` share."""

import argparse


def add_ignoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        metavar="REGEX",
        action="append",
        default=[],
        help="text that may differ, beside dates, times, ids and folders; repeatable",
    )
    parser.add_argument(
        "--ignore-field",
        metavar="NAME",
        action="append",
        default=[],
        help="a JSON member that may differ; repeatable",
    )
