"""Assembles a method from text, in which ` ; ` or a new line ends an instruction and `name:` is a label."""

import re
from collections.abc import Sequence

from tracerig.recorder.probes.jdk.classfile import INTEGER, INTERFACE_METHOD, METHOD, ClassFile, u2

_PLAIN = {
    "aconst_null": 0x01, "aaload": 0x32, "aastore": 0x53, "pop": 0x57, "dup": 0x59, "swap": 0x5F,
    "iadd": 0x60, "isub": 0x64, "imul": 0x68, "ireturn": 0xAC, "areturn": 0xB0, "return": 0xB1,
}  # fmt: skip
_ON_BYTES = {"iload": 0x15, "aload": 0x19, "istore": 0x36, "astore": 0x3A, "iinc": 0x84, "newarray": 0xBC}
_JUMPS = {"ifgt": 0x9D, "ifle": 0x9E, "goto": 0xA7}
_ON_CLASSES = {"new": 0xBB, "anewarray": 0xBD, "checkcast": 0xC0}
_CALLS = {"virtual": 0xB6, "special": 0xB7, "static": 0xB8, "interface": 0xB9}
_LDC_W, _GETFIELD = 0x13, 0xB4
_FULL_FRAME, _INT, _OBJECT = 255, 1, 7
_MOST_STACK = _MOST_LOCALS = 12
# Code that is given this label handles whatever the code before it throws.
_HANDLER = "failed"


def code(owner: ClassFile, text: str, variables: Sequence[str] = ()) -> bytes:
    """A Code attribute. At each label the stack is empty, and the locals have the types of `variables`."""
    lines = [line.split() for line in re.split(r" ; |\n", text) if line.strip()]
    labels: dict[str, int] = {}
    for _ in range(2):  # the second pass knows the labels
        body = b""
        for word, *operands in lines:
            if word.endswith(":"):
                labels[word[:-1]] = len(body)
            elif word in _JUMPS:
                body += bytes([_JUMPS[word]]) + (labels.get(operands[0], 0) - len(body)).to_bytes(
                    2, signed=True
                )
            else:
                body += _instruction(owner, word, operands)
    handlers = u2(1, 0, labels[_HANDLER], labels[_HANDLER], 0) if _HANDLER in labels else u2(0)
    frames = owner.attribute("StackMapTable", _frames(owner, labels, variables))
    head = u2(_MOST_STACK, _MOST_LOCALS) + len(body).to_bytes(4)
    return owner.attribute("Code", head + body + handlers + u2(1) + frames)


def _instruction(owner: ClassFile, word: str, operands: list[str]) -> bytes:
    if word in _PLAIN:
        return bytes([_PLAIN[word]])
    if word in _ON_BYTES:
        return bytes([_ON_BYTES[word], *(int(each) & 0xFF for each in operands)])
    if word in _ON_CLASSES:
        return bytes([_ON_CLASSES[word]]) + u2(owner.class_named(operands[0]))
    if word == "int":
        return bytes([_LDC_W]) + u2(owner.constant(INTEGER, int(operands[0]).to_bytes(4)))
    if word == "getfield":
        return bytes([_GETFIELD]) + u2(owner.field_in_use(operands[0]))
    where, name, descriptor, *argument_count = operands
    reference = owner.reference(INTERFACE_METHOD if argument_count else METHOD, where, name, descriptor)
    return bytes([_CALLS[word]]) + u2(reference) + b"".join(bytes([int(each), 0]) for each in argument_count)


def _frames(owner: ClassFile, labels: dict[str, int], variables: Sequence[str]) -> bytes:
    """Only -Xverify:all looks at these: a JVM trusts the classes of its own image."""

    def types(names: Sequence[str]) -> bytes:
        each = (
            bytes([_INT]) if name == "I" else bytes([_OBJECT]) + u2(owner.class_named(name)) for name in names
        )
        return u2(len(names)) + b"".join(each)

    table, previous = u2(len(labels)), -1
    for label, at in labels.items():
        state = (
            types(()) + types(["java/lang/Throwable"]) if label == _HANDLER else types(variables) + types(())
        )
        table += bytes([_FULL_FRAME]) + u2(at - previous - 1) + state
        previous = at
    return table
