"""Machine code in an ELF file: what one function's instructions do."""

from collections.abc import Iterator

from iced_x86 import (
    Code,
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    Mnemonic,
    OpAccess,
    OpKind,
    RegisterExt,
)

from tracerig.recorder.probes.elf import Elf, Function

_STUB_SIZE = 16
_INDIRECT = (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)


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
    if instruction.flow_control in _INDIRECT and instruction.is_ip_rel_memory_operand:
        return elf.pointer_at(instruction.ip_rel_memory_address)
    return None


def _past_stub(elf: Elf, address: int) -> int:
    for instruction in instructions(elf, Function(address, _STUB_SIZE)):
        if instruction.flow_control == FlowControl.INDIRECT_BRANCH:
            return _branch_target(elf, instruction) or address
        if instruction.mnemonic != Mnemonic.ENDBR64:
            break
    return address


def constants(elf: Elf, function: Function) -> set[int]:
    """The numbers that a function loads into 32-bit registers, as it does to pass them on."""
    return {each.immediate32 for each in instructions(elf, function) if each.code == Code.MOV_R32_IMM32}


def calls_through_pointer(elf: Elf, function: Function) -> bool:
    return any(
        each.flow_control in _INDIRECT and not each.is_ip_rel_memory_operand
        for each in instructions(elf, function)
    )


def uses_argument(elf: Elf, function: Function, register: int) -> bool:
    """Whether some path from the entry reads a register before it is written, or lost to a call."""
    code = {each.ip: each for each in instructions(elf, function)}
    describe = InstructionInfoFactory().info
    waiting = [function.address]
    while waiting:
        if (instruction := code.pop(waiting.pop(), None)) is None:
            continue
        used = describe(instruction).used_registers()
        accesses = {each.access for each in used if RegisterExt.full_register(each.register) == register}
        if accesses & {OpAccess.READ, OpAccess.READ_WRITE}:
            return True
        if OpAccess.WRITE in accesses:
            continue
        if instruction.flow_control in (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH):
            waiting.append(instruction.near_branch_target)
        if instruction.flow_control in (FlowControl.CONDITIONAL_BRANCH, FlowControl.NEXT):
            waiting.append(instruction.next_ip)
    return False
