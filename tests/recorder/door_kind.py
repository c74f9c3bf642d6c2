"""A kind of action that the product lacks, written as a contributor would write it."""

from tracerig.tracefile.kinds.base import Detail, Fact


class DoorOpened(Detail, frozen=True, kw_only=True, tag="door.opened"):
    door: str
    knocks: int
    words: str

    def title(self):
        return self.door

    def facts(self):
        yield Fact("Knocks", self.knocks)
        yield Fact("Words", self.words, content=True)
