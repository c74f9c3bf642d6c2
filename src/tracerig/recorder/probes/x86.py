"""Machine code in an ELF file: its instructions, and what they branch to."""

from collections.abc import Iterator

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind

from tracerig.recorder.probes.elf import Elf, Function

_STUB_SIZE = 16


def instructions(elf: Elf, function: Function) -> Iterator[Instruction]:
    return iter(Decoder(64, elf.read(function.address, function.size), ip=function.address))


def callees(elf: Elf, function: Function) -> Iterator[int]:
    """What a function calls or jumps out to, seen through the PLT and the GOT."""
    for instruction in instructions(elf, function):
        target = _branch_target(elf, instruction)
        if target is not None and elf.is_code(target) and not function.holds(target):
            yield _past_stub(elf, target)


def _branch_target(elf: Elf, instruction: Instruction) -> int | None:
    if instruction.op0_kind == OpKind.NEAR_BRANCH64:
        return instruction.near_branch_target
    indirect = instruction.flow_control in (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)
    if indirect and instruction.is_ip_rel_memory_operand:
        return elf.pointer_at(instruction.ip_rel_memory_address)
    return None


def _past_stub(elf: Elf, address: int) -> int:
    for instruction in instructions(elf, Function(address, _STUB_SIZE)):
        if instruction.flow_control == FlowControl.INDIRECT_BRANCH:
            return _branch_target(elf, instruction) or address
        if instruction.mnemonic != Mnemonic.ENDBR64:
            break
    return address
