"""HPACK for an onlooker, who may have missed blocks that filled the dynamic table."""

import hpack
from hpack.table import HeaderTable

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.limits import Unreadable

# The peers hold each other to the size that they agreed on. This only bounds memory.
_LARGEST_TABLE = limits.MIB


class _PartialTable(HeaderTable):
    """The entries added since a gap. The newest has the lowest index, so theirs are right."""

    def get_by_index(self, index: int) -> tuple[bytes, bytes]:
        try:
            return super().get_by_index(index)
        except hpack.InvalidTableIndex:
            return b"", b""


class HeaderBlocks:
    def __init__(self, *, after_gap: bool = False) -> None:
        self._decoder = hpack.Decoder(max_header_list_size=limits.HEAD)
        self._decoder.max_allowed_table_size = _LARGEST_TABLE
        if after_gap:
            self._decoder.header_table = _PartialTable()
            self._decoder.header_table_size = _LARGEST_TABLE

    def decode(self, block: bytes) -> Headers:
        """A field that refers to a missed entry has an empty name. Raises Unreadable."""
        try:
            fields = self._decoder.decode(block, raw=True)
        except hpack.OversizedHeaderListError as error:
            raise Unreadable(limits.too_large("a header block", limits.HEAD)) from error
        except (hpack.HPACKError, ValueError) as error:
            raise Unreadable("a header block is not valid HPACK") from error
        return tuple((str(name, "latin-1"), str(value, "latin-1")) for name, value in fields)
