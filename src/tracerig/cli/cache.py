"""Show what the cache holds, or prune it. Whatever is pruned is made again when a case needs it."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tracerig.cli._values import duration
from tracerig.errors import InputError
from tracerig.paths import cache_dir
from tracerig.toolchains.pruning import Item, items, prune

_DEFAULT_DAYS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "prune"), default="show", help="default: show")
    age = parser.add_mutually_exclusive_group()
    age.add_argument(
        "--older-than",
        metavar="DAYS",
        type=lambda text: duration(text, "days"),
        help=f"prune what has not been used for this long (default: {_DEFAULT_DAYS})",
    )
    age.add_argument(
        "--all", dest="older_than", action="store_const", const=0, help="prune all that is not in use"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be pruned, and remove nothing")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    root = cache_dir()
    if root.exists() and not root.is_dir():
        raise InputError(f"the cache, {root}, is not a folder.", "Set TRACERIG_CACHE to one.")
    if args.action == "prune":
        _prune(root, _DEFAULT_DAYS if args.older_than is None else args.older_than, args.dry_run, args.json)
    elif args.older_than is not None or args.dry_run:
        raise InputError("--older-than, --all and --dry-run are for pruning.", "Say `tracerig cache prune`.")
    else:
        _show(root, args.json)
    return 0


def _show(root: Path, as_json: bool) -> None:
    held = sorted(items(root), key=lambda item: -item.bytes)
    if as_json:
        _print_json(root, items=held)
        return
    for item in held:
        print(_line(item))
    print(f"{root} holds {_total(held)}.")


def _prune(root: Path, days: float, dry: bool, as_json: bool) -> None:
    removed, kept = [], {}
    for item, reason in prune(root, days, dry=dry):
        if reason:
            kept[item.name] = reason
        else:
            removed.append(item)
        if not as_json:
            print(_line(item) + (f" is kept: {reason}" if reason else ""), flush=True)
    if as_json:
        _print_json(root, dry_run=dry, removed=removed, kept=kept)
    else:
        print(f"{'Would remove' if dry else 'Removed'} {_total(removed)} from {root}.")


def _print_json(root: Path, **fields: object) -> None:
    print(json.dumps({"version": 1, "cache": str(root), **msgspec.to_builtins(fields)}, indent=2))


def _line(item: Item) -> str:
    used = f"idle {int(item.idle_days)} d" if item.kind != "unfinished" else item.kind
    return f"{_megabytes(item.bytes):>12}  {used:<10}  {item.name}"


def _total(some: Sequence[Item]) -> str:
    return f"{_megabytes(sum(item.bytes for item in some))} in {len(some)} item{'s' * (len(some) != 1)}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
