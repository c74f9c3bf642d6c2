"""What the maskers of the several protocols have in common."""


class Masker:
    """Masks one direction for as long as it can follow it. This one follows anything, and masks nothing.

    Every byte that goes in comes out once, in order, as it was or overwritten. A masker may hold bytes
    back until it knows which.
    """

    # It met something that it could not follow, so what comes next may be the middle of a credential.
    broken = False

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        """The bytes that are now safe; and, if this masker's part is over, those that it did not take."""
        return data, None

    def skip(self, count: int) -> bool:
        """Step over lost bytes. False if that loses the thread."""
        return True

    def flush(self) -> bytes:
        """What is held back, made safe without knowing how it goes on."""
        return b""
