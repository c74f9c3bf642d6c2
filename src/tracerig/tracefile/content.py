"""Long content is kept once, though an agent sends its whole conversation with every call.

It is cut into chunks at places that the bytes themselves choose, so the same text gives the same chunks
wherever it lies. A chunk that was not seen before is appended to a block, and a block is one zstd frame.
What a row or an action stores is a list of pieces of blocks.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zstandard

# A block's id, an offset in its bytes, and a size.
Piece = tuple[int, int, int]

# Small, because HTTP/2's frame headers and the ends of a commit spoil the chunk that they fall in.
_CHUNK_BYTES = 2048
_BLOCK_BYTES = 128 << 10
# So memory is bounded. Content that returns within 30 to 60 MB of other content is still found.
_CHUNKS_REMEMBERED = 12_000
_CACHE_BYTES = 16 << 20


def chunks(data: bytes, average: int) -> Iterator[memoryview]:
    from pyfastcdc import FastCDC  # not at the top: a command with no traffic should not wait for it

    return (chunk.data for chunk in FastCDC(average).cut_buf(data))


class Packer:
    """The writer's side. Pieces can be read once the blocks from `take_blocks` are stored too."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Piece] = {}
        self._older: dict[bytes, Piece] = {}
        self._block, self._filling = 1, bytearray()
        self._sealed: list[tuple[int, bytes]] = []

    def put(self, data: bytes) -> list[Piece]:
        import hashlib  # it loads OpenSSL, for which a traced command should not wait

        pieces: list[Piece] = []
        block = start = end = 0
        for chunk in chunks(data, _CHUNK_BYTES):
            # A weaker hash would let traffic that was made to collide falsify the trace.
            digest = hashlib.sha256(chunk).digest()
            its_block, its_start, size = self._recent.get(digest) or self._place(digest, chunk)
            if its_block != block or its_start != end:
                pieces.append((block, start, end - start))
                block, start = its_block, its_start
            end = its_start + size
        return [*pieces, (block, start, end - start)][1:]

    def put_unsought(self, data: bytes) -> list[Piece]:
        """Without looking for it, or remembering it. That halves the time, for what rarely comes twice."""
        self._seal()
        view = memoryview(data)
        return [self._add_block(view[at : at + _BLOCK_BYTES]) for at in range(0, len(data), _BLOCK_BYTES)]

    def take_blocks(self) -> list[tuple[int, bytes]]:
        self._seal()
        sealed, self._sealed = self._sealed, []
        return sealed

    def _place(self, digest: bytes, chunk: memoryview) -> Piece:
        piece = self._older.get(digest) or self._append(chunk)
        if len(self._recent) >= _CHUNKS_REMEMBERED:
            self._older, self._recent = self._recent, {}
        self._recent[digest] = piece
        return piece

    def _append(self, chunk: memoryview) -> Piece:
        if len(self._filling) >= _BLOCK_BYTES:
            self._seal()
        self._filling += chunk
        return self._block, len(self._filling) - len(chunk), len(chunk)

    def _seal(self) -> None:
        if self._filling:
            self._add_block(self._filling)
            self._filling = bytearray()

    def _add_block(self, data: bytearray | memoryview) -> Piece:
        self._sealed.append((self._block, self._compressor.compress(data)))
        self._block += 1
        return self._block - 1, 0, len(data)

    @cached_property
    def _compressor(self) -> "zstandard.ZstdCompressor":
        import zstandard

        return zstandard.ZstdCompressor(level=1, write_checksum=True)


def deal(pieces: list[Piece], sizes: Iterable[int]) -> Iterator[list[Piece]]:
    """Cut the pieces of several values that were put as one into those of each."""
    remaining = iter(pieces)
    block = start = left = 0
    for wanted in sizes:
        share = []
        while wanted:
            if not left:
                block, start, left = next(remaining)
            size = min(wanted, left)
            share.append((block, start, size))
            start, left, wanted = start + size, left - size, wanted - size
        yield share


class Unpacker:
    """The reader's side."""

    def __init__(self) -> None:
        self._blocks: dict[int, bytes] = {}
        self._cached = 0

    def get(self, pieces: list[Piece], fetch: Callable[[int], bytes]) -> bytes:
        """Raises ValueError if the blocks do not hold them."""
        data = b"".join(
            [
                (self._blocks.get(id) or self._load(id, fetch(id)))[start : start + size]
                for id, start, size in pieces
            ]
        )
        if len(data) != sum(size for _, _, size in pieces):
            raise ValueError("a block is shorter than its pieces")
        return data

    def _load(self, id: int, packed: bytes) -> bytes:
        import zstandard

        try:
            block = zstandard.ZstdDecompressor().stream_reader(packed).read(2 * _BLOCK_BYTES)
        except zstandard.ZstdError as error:
            raise ValueError(f"block {id} cannot be unpacked ({error})") from None
        if self._cached > _CACHE_BYTES:
            self._blocks, self._cached = {}, 0
        self._blocks[id] = block
        self._cached += len(block)
        return block
