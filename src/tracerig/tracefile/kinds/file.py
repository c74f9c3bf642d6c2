"""What was done to files and folders. Their contents are never stored."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from tracerig.model import evidence
from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action


class FileAccess(Detail, frozen=True, kw_only=True, omit_defaults=True):
    # Absolute, with the links among its folders resolved.
    path: str
    # `opened` is for writing, with no change seen so far.
    change: evidence.Change | Literal["opened"]
    folder: bool = False
    # Of a rename: the former path, and whether another file gave way.
    source: str | None = None
    replaced: bool = False
    # Of a failed attempt, such as EACCES.
    error: str | None = None

    def title(self) -> str:
        return self.change

    def preview(self) -> str:
        return f"{self.source} -> " * bool(self.source) + self.path + "/" * self.folder

    def facts(self) -> Iterator[Fact]:
        yield Fact("Failed with", self.error)
        yield Fact("Former path", self.source, content=True)
        yield Fact("Path", self.path, content=True)

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        verb = f"not {self.change}" if self.error else self.change
        return Line(f"{verb} {self.preview()}", [self.error or ""])

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        return {
            "tracerig.file.change": self.change,
            "file.path": self.path if content else None,
            "tracerig.file.source": self.source if content else None,
        }

    def failure(self) -> tuple[str, str]:
        return self.error or "", f"{self.preview()} was not {self.change}"

    def claim(self, trace: "Trace") -> Attributes:
        if self.change == "opened":
            return super().claim(trace)
        return {"file": evidence.File(path=self.path, change=self.change, source=self.source)}


class FileRead(FileAccess, frozen=True, kw_only=True, tag="file.read"):
    pass


class FileWrite(FileAccess, frozen=True, kw_only=True, tag="file.write"):
    """Created, modified or opened."""


class FileModify(FileAccess, frozen=True, kw_only=True, tag="file.modify"):
    """Deleted or renamed."""


class BulkRead(Detail, frozen=True, kw_only=True, tag="file.bulk_read"):
    """A process's reads and failed attempts that are too many to list."""

    # That holds them all.
    folder: str
    count: int

    def title(self) -> str:
        return f"{self.count:,} more files"

    def facts(self) -> Iterator[Fact]:
        yield Fact("Under", self.folder, content=True)


def is_under(path: str, folder: str | None) -> bool:
    return bool(folder) and (path == folder or path.startswith(f"{folder}".rstrip("/") + "/"))
