"""The machine code that runs in the traced process at a probe point.

A stub stops by making a harmless syscall that the filter traps. Unlike a breakpoint, that raises
no signal, so it cannot disturb a program that blocks, ignores or handles SIGTRAP. The stack layouts
here are `Saved` and `Frame` in native/sites.c.
"""

from tracerig.recorder.capture._native import lib

_SYS_GETPID = 39
# A function gets this many stack arguments passed on, in case it is not the one that it was taken for.
_STACK_ARGUMENTS = 8
_FRAME_BYTES = 7 * 8


def _int32(value: int) -> bytes:
    return value.to_bytes(4, "little", signed=True)


class Stub:
    """Code that grows from a fixed address."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.code = bytearray()

    @property
    def here(self) -> int:
        return self.address + len(self.code)

    def add(self, opcodes: str, operand: bytes = b"") -> None:
        self.code += bytes.fromhex(opcodes) + operand

    def _relative(self, opcodes: str, target: int) -> None:
        self.add(opcodes)
        self.code += _int32(target - self.here - 4)

    def _move_stack(self, distance: int) -> None:
        self.add("48 8d a4 24", _int32(distance))  # lea rsp, [rsp+distance], which keeps the flags

    def jump(self, target: int) -> None:
        self._relative("e9", target)

    def stop(self) -> int:
        """Stop for the tracer with every register and flag kept. Returns the address that it sees."""
        self._move_stack(-128)  # the red zone
        self.add("41 53  51  50  57")  # push r11, rcx, rax, rdi
        self.add("bf", _int32(lib.STUB_MAGIC))  # mov edi, MAGIC
        self.add("b8", _int32(_SYS_GETPID))  # mov eax, getpid
        self.add("0f 05")  # syscall
        seen = self.here
        self.leave_stop()
        return seen

    def leave_stop(self) -> None:
        self.add("5f  58  59  41 5b")  # pop rdi, rax, rcx, r11
        self._move_stack(128)

    def optional_stop(self) -> tuple[int, int, int]:
        """A stop, then the address and the value of the byte that turns it off."""
        self.add("eb 00")  # jmp to the next instruction
        start = self.here
        seen = self.stop()
        return seen, start - 1, self.here - start

    def wrap(self, function: int, counter: int, *, only_if_positive: bool = False) -> int:
        """Call the function, stop once with its arguments and its result, and return to its caller."""
        self.add("41 50  51  52  56  57")  # push r8, rcx, rdx, rsi, rdi
        self._relative("ff 35", counter)  # push [counter]
        self._move_stack(-8)  # for the second ticket; it also aligns the stack
        for _ in range(_STACK_ARGUMENTS):
            self.add("ff 74 24", bytes([_FRAME_BYTES + 8 * _STACK_ARGUMENTS]))  # push [rsp+...]
        self._relative("e8", function)  # call
        self._move_stack(8 * _STACK_ARGUMENTS)
        if only_if_positive:
            self.add("85 c0  7f 09")  # test eax, eax; jg over the return
            self._return()
        self._move_stack(8)
        self._relative("f0 48 ff 05", counter)  # lock inc qword [counter]
        self._relative("ff 35", counter)  # push [counter]
        seen = self.stop()
        self._return()
        return seen

    def note_go_call(self, table: int, function: int) -> None:
        """Fill the goroutine's slot (`Entry` in native/golang.c) and go on to the function, or fall
        through if the slot is taken. Go's ABI leaves r12, r13 and the flags free here."""
        self.add("45 69 e6", _int32(lib.GO_HASH))  # imul r12d, r14d, HASH
        self.add("41 c1 ec 18  41 c1 e4 06")  # shr r12d, 24; shl r12d, 6
        self._relative("4c 8d 2d", table)  # lea r13, [table]
        self.add("4d 01 ec  49 89 c5  31 c0")  # add r12, r13; mov r13, rax; xor eax, eax
        self.add("f0 4d 0f b1 34 24  4c 89 e8")  # lock cmpxchg [r12], r14; mov rax, r13
        self.add("75 00")  # jne past the jump
        start = len(self.code)
        self.add("49 89 64 24 08")  # mov [r12+8], rsp
        self.add("4d 8b 2e  4d 89 6c 24 10")  # mov r13, [r14]; mov [r12+16], r13
        self.add("4d 8b 6e 08  4d 89 6c 24 18")  # mov r13, [r14+8]; mov [r12+24], r13
        self.add("49 89 5c 24 20  49 89 44 24 28")  # mov [r12+32], rbx; mov [r12+40], rax
        self.jump(function)
        self.code[start - 1] = len(self.code) - start

    def _return(self) -> None:
        self._move_stack(_FRAME_BYTES)
        self.add("c3")  # ret
