"""The machine code that runs in the traced process at a probe point.

A stub stops by making a harmless syscall that the filter traps. Unlike a breakpoint, that raises
no signal, so it cannot disturb a program that blocks, ignores or handles SIGTRAP. The stack layouts
here are `Saved` and `Frame` in native/sites.c.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tracerig.recorder.capture._native import lib

_JB, _JAE, _JE, _JNE, _JA, _JG = "0f 82", "0f 83", "0f 84", "0f 85", "0f 87", "0f 8f"
_SYS_GETPID, _SYS_GETTID, _SYS_CLOCK_GETTIME = 39, 186, 228
# A function gets this many stack arguments passed on, in case it is not the one that it was taken for.
_STACK_ARGUMENTS = 8
_FRAME_BYTES = 7 * 8
# A ring's BUSY bit, as a displacement: adding it sets the bit, and adding it again clears it.
_BUSY = -(1 << 31)
# With eight registers pushed on the frame: the call's count into r9, and the size of its buffer into rcx.
_LOAD_COUNT = {
    lib.COUNT_INT: "41 89 c1  8b 4c 24 60",  # mov r9d, eax; mov ecx, [rsp+96]
    lib.COUNT_SSIZE: "49 89 c1  48 8b 4c 24 60",  # mov r9, rax; mov rcx, [rsp+96]
    lib.COUNT_AT_RCX: "4c 8b 4c 24 68  4d 8b 09  48 8b 4c 24 60",  # mov r9, [[rsp+104]]; mov rcx, [rsp+96]
    lib.COUNT_AT_R8: "4c 8b 4c 24 70  4d 8b 09  48 8b 4c 24 60",  # mov r9, [[rsp+112]]; mov rcx, [rsp+96]
}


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

    @contextmanager
    def _skipped_by(self, jump: str) -> Iterator[None]:
        """A conditional jump over what the block adds."""
        self.add(jump, bytes(4))
        after = len(self.code)
        yield
        self.code[after - 4 : after] = _int32(len(self.code) - after)

    def _move_stack(self, distance: int) -> None:
        self.add("48 8d a4 24", _int32(distance))  # lea rsp, [rsp+distance], which keeps the flags

    def _syscall(self, number: int) -> None:
        self.add("b8", _int32(number))  # mov eax, number
        self.add("0f 05")  # syscall

    def jump(self, target: int) -> None:
        self._relative("e9", target)

    def breakpoint(self) -> int:
        """Returns the address that the tracer sees, where the thread also goes on."""
        self.add("cc")  # int3
        return self.here

    def stop(self) -> int:
        """Stop for the tracer with every register and flag kept. Returns the address that it sees."""
        self._move_stack(-128)  # the red zone
        self.add("41 53  51  50  57")  # push r11, rcx, rax, rdi
        self.add("bf", _int32(lib.STUB_MAGIC))  # mov edi, MAGIC
        self._syscall(_SYS_GETPID)
        seen = self.here
        self.leave_stop()
        return seen

    def leave_stop(self) -> None:
        self.add("5f  58  59  41 5b")  # pop rdi, rax, rcx, r11
        self._move_stack(128)

    def switch(self) -> None:
        """Go on, or as much further as is later written into this instruction's last byte."""
        self.add("eb 00")  # jmp to the next instruction

    def take_shortcut(self, table: int, function: int, report: int, otherwise: int) -> None:
        """If the table (`Slot` in native/shortcuts.c) expects this call, make it, pass any plaintext in
        its result to `report(connection, address, length)`, and return. The ABI frees what this uses."""
        self.add("48 85 c9")  # test rcx, rcx: 0 is a new key's first call, whatever the table says
        self._relative(_JE, otherwise)
        self.add("44 69 d6", _int32(lib.SLOT_HASH))  # imul r10d, esi, HASH
        self.add("41 c1 ea 18  41 c1 e2 04")  # shr r10d, 24; shl r10d, 4
        self._relative("4c 8d 1d", table)  # lea r11, [table]
        self.add("4d 01 da  48 89 c8")  # add r10, r11; mov rax, rcx
        self.add("48 c1 e0", bytes([lib.KEY_BITS]))  # shl rax, KEY_BITS
        self.add("48 09 f0  49 39 02")  # or rax, rsi; cmp [r10], rax
        self._relative(_JNE, otherwise)
        self.add("4d 8b 5a 08  49 39 02")  # mov r11, [r10+8]; cmp [r10], rax
        self._relative(_JNE, otherwise)

        self.add("41 52  50  41 53  57  57")  # push r10, rax, r11, rdi; and rdi again, to align the stack
        self._relative("e8", function)  # call
        self.add("5f  5f  41 5b  41 59  41 5a  50")  # pop rdi, rdi, r11, r9, r10; push rax
        self.add("44 38 1f")  # cmp [rdi], r11b
        with self._skipped_by(_JNE):
            one_call = (1 << lib.KEY_BITS).to_bytes(8, "little")
            self.add("4c 89 c8  48 b9", one_call)  # mov rax, r9; mov rcx, one_call
            self.add("48 01 c1  f0 49 0f b1 0a")  # add rcx, rax; lock cmpxchg [r10], rcx
            next_field = "49 c1 eb 08  "  # shr r11, 8
            self.add(next_field + "41 0f b6 c3")  # movzx eax, r11b
            self.add(next_field + "44 38 1c 07")  # cmp [rdi+rax], r11b
            with self._skipped_by(_JNE):
                self.add(next_field + "41 0f b6 c3")  # movzx eax, r11b
                self.add("48 8b 34 07  48 8b 54 07 08")  # mov rsi, [rdi+rax]; mov rdx, [rdi+rax+8]
                self.add(next_field + "44 89 df")  # mov edi, r11d
                self._relative("e8", report)  # call
        self.add("58  c3")  # pop rax; ret

    def return_length(self) -> None:
        """A read whose bytes are already in place."""
        self.add("48 89 d0  c3")  # mov rax, rdx; ret

    def wrap(self, function: int, counter: int) -> int:
        """Call the function, stop once with its arguments and its result, and return to its caller."""
        self.call(function, counter)
        return self.stop_and_return()

    def call(self, function: int, counter: int, *, only_if_positive: bool = False) -> None:
        """Call the function, and go on with its arguments and its tickets on the stack."""
        self.add("41 50  51  52  56  57")  # push r8, rcx, rdx, rsi, rdi
        self._relative("ff 35", counter)  # push [counter]
        self._move_stack(-8)  # for the second ticket; it also aligns the stack
        for _ in range(_STACK_ARGUMENTS):
            self.add("ff 74 24", bytes([_FRAME_BYTES + 8 * _STACK_ARGUMENTS]))  # push [rsp+...]
        self._relative("e8", function)  # call
        self._move_stack(8 * _STACK_ARGUMENTS)
        if only_if_positive:
            self.add("85 c0")  # test eax, eax
            with self._skipped_by(_JG):
                self._return()
        self._move_stack(8)
        self._relative("f0 48 ff 05", counter)  # lock inc qword [counter]
        self._relative("ff 35", counter)  # push [counter]

    def stop_and_return(self) -> int:
        seen = self.stop()
        self._return()
        return seen

    def copy_and_return(self, ring_pointer: int, count_rule: int) -> tuple[int, int]:
        """After `call`, append the bytes read to the ring (`Entry` in native/ring.c) and return.

        With no ring, no room, another writer or an absurd count, it falls through. Returns the extent
        of the code that can fault, whose end is where it gives up.
        """
        restore = "58  59  5a  5e  5f  41 58  41 59  41 5b"  # pop rax, rcx, rdx, rsi, rdi, r8, r9, r11
        exits = []

        def give_up_by(jump: str) -> None:
            self.add(jump, bytes(4))
            exits.append(len(self.code))

        self.add("41 53  41 51  41 50  57  56  52  51  50")  # push the same
        start = self.here
        self._relative("4c 8b 05", ring_pointer)  # mov r8, [ring_pointer]
        self.add("4d 85 c0")  # test r8, r8
        give_up_by(_JE)
        self.add(_LOAD_COUNT[count_rule] + "49 39 c9")  # cmp r9, rcx
        give_up_by(_JA)
        self.add("49 81 f9", _int32(lib.RING_BYTES))  # cmp r9, RING_BYTES
        give_up_by(_JA)

        self.add("41 8b 00")  # mov eax, [r8]: the state, which is too large when busy or closed
        self.add("4a 8d 8c 08", _int32(lib.RING_ENTRY_BYTES))  # lea rcx, [rax+r9+ENTRY]
        self.add("48 81 f9", _int32(lib.RING_BYTES))  # cmp rcx, RING_BYTES
        give_up_by(_JA)
        self.add("8d 90", _int32(_BUSY))  # lea edx, [rax+BUSY]
        self.add("f0 41 0f b1 10")  # lock cmpxchg [r8], edx
        give_up_by(_JNE)

        self.add("49 8d 74 00 04  31 ff")  # lea rsi, [r8+rax+4]; xor edi, edi: the real-time clock
        self._syscall(_SYS_CLOCK_GETTIME)
        self.add("85 c0")  # test eax, eax
        give_up_by(_JNE)
        self._syscall(_SYS_GETTID)
        self.add("48 8d 7e 10  48 ab")  # lea rdi, [rsi+16]; stosq
        self._relative("48 8d 05", start)  # lea rax, [start]
        self.add("48 ab  4c 89 c8  48 ab")  # stosq; mov rax, r9; stosq
        self.add("48 8d 74 24 40  48 a5  48 a5  48 a5")  # lea rsi, [rsp+64]; movsq the tickets and rdi
        self.add("48 8b 36  4c 89 c9  f3 a4")  # mov rsi, [rsi]; mov rcx, r9; rep movsb

        self.add("42 8d 8c 0a", _int32(lib.RING_ENTRY_BYTES + _BUSY))  # lea ecx, [rdx+r9+ENTRY+BUSY]
        self.add("89 d0  f0 41 0f b1 08")  # mov eax, edx; lock cmpxchg [r8], ecx
        give_up_by(_JNE)
        self.add(restore)
        self._return()

        end = self.here
        for after in exits:
            self.code[after - 4 : after] = _int32(len(self.code) - after)
        self.add(restore)
        return start, end

    def note_go_call(self, table: int, function: int) -> None:
        """Fill the goroutine's slot (`Entry` in native/golang.c) and go on to the function, or fall
        through if the slot is taken. Go's ABI leaves r12, r13 and the flags free here."""
        self._find_go_slot(table)
        self.add("49 89 c5  31 c0")  # mov r13, rax; xor eax, eax
        self.add("f0 4d 0f b1 34 24  4c 89 e8")  # lock cmpxchg [r12], r14; mov rax, r13
        with self._skipped_by(_JNE):
            self.add("49 89 64 24 08")  # mov [r12+8], rsp
            self.add("4d 8b 2e  4d 89 6c 24 10")  # mov r13, [r14]; mov [r12+16], r13
            self.add("4d 8b 6e 08  4d 89 6c 24 18")  # mov r13, [r14+8]; mov [r12+24], r13
            self.add("49 89 5c 24 20  49 89 44 24 28")  # mov [r12+32], rbx; mov [r12+40], rax
            self.jump(function)

    def end_go_read(self, table: int, report: int) -> None:
        """In place of Read's RET. A call that has its slot and no error passes its bytes to
        `report(connection, address, length)` and returns; any other falls through.

        Go keeps 800 bytes free below every frame, which is enough, and handles signals on another stack.
        """
        self._find_go_slot(table)
        self.add("4c 89 f2  49 33 14 24  48 09 da")  # mov rdx, r14; xor rdx, [r12]; or rdx, rbx
        with self._skipped_by(_JNE):
            self.add("4d 8b 6e 08  4d 2b 6c 24 18")  # r13 = [r14+8] - [r12+24]: how far the stack has moved
            self.add("49 8b 74 24 08  4c 01 ee  48 39 e6")  # mov rsi, [r12+8]; add rsi, r13; cmp rsi, rsp
            with self._skipped_by(_JNE):
                self.add("49 8b 74 24 20  49 3b 74 24 10")  # mov rsi, [r12+32]; cmp rsi, [r12+16]
                with self._skipped_by(_JB):
                    self.add("49 3b 74 24 18")  # cmp rsi, [r12+24]
                    with self._skipped_by(_JAE):
                        self.add("4c 01 ee")  # add rsi, r13: a buffer on the stack has moved with it
                self.add("49 8b 7c 24 28  49 89 14 24")  # mov rdi, [r12+40]; mov [r12], rdx, which is 0
                self.add("48 89 c2")  # mov rdx, rax
                self.jump(report)

    def _find_go_slot(self, table: int) -> None:
        self.add("45 69 e6", _int32(lib.SLOT_HASH))  # imul r12d, r14d, HASH
        self.add("41 c1 ec 18  41 c1 e4 06")  # shr r12d, 24; shl r12d, 6
        self._relative("4c 8d 2d", table)  # lea r13, [table]
        self.add("4d 01 ec")  # add r12, r13

    def _return(self) -> None:
        self._move_stack(_FRAME_BYTES)
        self.add("c3")  # ret
