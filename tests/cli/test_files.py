"""The two helpers that all of tracerig's files go through."""

import os
from typing import Literal

import pytest
from msgspec import Struct

from tracerig.atomic import PRIVATE, write_whole
from tracerig.errors import InputError
from tracerig.formats import read_json


def test_a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield b"half"
        raise KeyboardInterrupt

    write_whole(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt):
        write_whole(tmp_path / "file", pieces())
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"file": b"old"}


@pytest.mark.parametrize("durable", [False, True])
def test_a_link_is_replaced_by_a_file_of_the_mode_asked_for(tmp_path, durable):
    (tmp_path / "other").write_bytes(b"kept")
    (tmp_path / "file").symlink_to("other")
    write_whole(tmp_path / "file", [b"n", b"ew"], PRIVATE, durable=durable)
    assert [(tmp_path / name).read_bytes() for name in ("file", "other")] == [b"new", b"kept"]
    assert os.lstat(tmp_path / "file").st_mode == 0o100600


class Later(Struct):
    version: Literal[1, 2]
    size: int


@pytest.mark.parametrize(("version", "said"), [(2, "missing required field"), (3, "reads up to format 2")])
def test_each_kind_of_file_has_its_own_newest_format(tmp_path, version, said):
    (tmp_path / "file").write_text(f'{{"version": {version}}}')
    with pytest.raises(InputError, match=said):
        read_json(tmp_path / "file", Later, "")
