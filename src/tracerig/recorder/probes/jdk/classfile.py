"""Just enough of the class file format (JVMS, chapter 4) to add methods to a class."""

import struct
from typing import NamedTuple

PUBLIC, PRIVATE, PROTECTED, STATIC, SYNCHRONIZED, SYNTHETIC = 0x1, 0x2, 0x4, 0x8, 0x20, 0x1000
UTF8, INTEGER, LONG, DOUBLE, CLASS, FIELD, METHOD, INTERFACE_METHOD, NAME_AND_TYPE = (
    1,
    3,
    5,
    6,
    7,
    9,
    10,
    11,
    12,
)
# The bytes after each kind of constant's tag.
_SIZES = {
    3: 4,
    4: 4,
    5: 8,
    6: 8,
    7: 2,
    8: 2,
    9: 4,
    10: 4,
    11: 4,
    12: 4,
    15: 3,
    16: 2,
    17: 4,
    18: 4,
    19: 2,
    20: 2,
}


class Member(NamedTuple):
    flags: int
    name: int
    descriptor: int
    # With their count.
    attributes: bytes


def u2(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}H", *numbers)


class ClassFile:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 6
        self.major = self._u2()
        # Numbered from 1. A long or a double takes two places.
        self._pool = [b""]
        count = self._u2()
        while len(self._pool) < count:
            tag = data[self._at]
            size = 2 + int.from_bytes(data[self._at + 1 : self._at + 3]) if tag == UTF8 else _SIZES[tag]
            self._pool += [self._take(1 + size), *[b""] * (tag in (LONG, DOUBLE))]
        start = self._at
        _, this, _, interfaces = struct.unpack(">4H", self._take(8))
        self.name = self._text(int.from_bytes(self._pool[this][1:]))
        self._take(2 * interfaces)
        self._members()
        self._before_methods = data[start : self._at]
        self.methods = self._members()
        self._attributes = self._attribute_table()

    def constant(self, tag: int, body: bytes) -> int:
        entry = bytes([tag]) + body
        if entry not in self._pool:
            self._pool.append(entry)
        return self._pool.index(entry)

    def utf8(self, text: str) -> int:
        return self.constant(UTF8, u2(len(text)) + text.encode())

    def class_named(self, name: str) -> int:
        return self.constant(CLASS, u2(self.utf8(name)))

    def reference(self, tag: int, owner: str, name: str, descriptor: str) -> int:
        name_and_type = self.constant(NAME_AND_TYPE, u2(self.utf8(name), self.utf8(descriptor)))
        return self.constant(tag, u2(self.class_named(owner), name_and_type))

    def field_in_use(self, name: str) -> int:
        """A field that the class already refers to, and so is sure to exist. Raises LookupError."""
        for index, entry in enumerate(self._pool):
            if entry[:1] == bytes([FIELD]):
                name_and_type = self._pool[int.from_bytes(entry[3:])]
                if self._text(int.from_bytes(name_and_type[1:3])) == name:
                    return index
        raise LookupError(f"{self.name} uses no field {name}")

    def take_method(self, name: str, descriptor: str) -> Member:
        """Raises LookupError."""
        for method in self.methods:
            if (self._text(method.name), self._text(method.descriptor)) == (name, descriptor):
                self.methods.remove(method)
                return method
        raise LookupError(f"{self.name} has no method {name}{descriptor}")

    def attribute(self, name: str, body: bytes) -> bytes:
        return u2(self.utf8(name)) + len(body).to_bytes(4) + body

    def padded_to(self, size: int) -> bytes:
        """A JVM refuses bytes after the end of a class, but passes over an unknown attribute."""
        empty = self.attribute("tracerig", b"")
        methods = (u2(*method[:3]) + method.attributes for method in self.methods)
        head = self._data[:8] + u2(len(self._pool)) + b"".join(self._pool) + self._before_methods
        head += u2(len(self.methods)) + b"".join(methods)
        head += u2(int.from_bytes(self._attributes[:2]) + 1) + self._attributes[2:]
        return head + self.attribute("tracerig", bytes(size - len(head) - len(empty)))

    def _text(self, index: int) -> str:
        return self._pool[index][3:].decode(errors="replace")

    def _members(self) -> list[Member]:
        return [
            Member(self._u2(), self._u2(), self._u2(), self._attribute_table()) for _ in range(self._u2())
        ]

    def _attribute_table(self) -> bytes:
        start = self._at
        for _ in range(self._u2()):
            self._take(int.from_bytes(self._take(6)[2:]))
        return self._data[start : self._at]

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def _u2(self) -> int:
        return int.from_bytes(self._take(2))
