"""Moves the instructions that a patch overwrites, so that they can run somewhere else."""

from iced_x86 import BlockEncoder, Decoder, FlowControl, Instruction

JUMP_SIZE = 5
_PASSES_ON = (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH)


class CannotPatch(Exception):
    """The code at a probe point is not what a patch needs. It is left alone."""


def under_breakpoint(code: bytes, address: int) -> list[Instruction]:
    first = Decoder(64, code, ip=address).decode()
    if first.is_invalid or first.flow_control in (FlowControl.INTERRUPT, FlowControl.EXCEPTION):
        raise CannotPatch(f"{code[:4].hex(' ')} does not begin a function")
    return [first]


def under_jump(function: bytes, address: int) -> list[Instruction] | None:
    """The instructions under a jump at the function's start; None if anything else needs those bytes."""
    covered: list[Instruction] = []
    for instruction in Decoder(64, function, ip=address):
        if instruction.ip < address + JUMP_SIZE:
            covered.append(instruction)
        if address < instruction.near_branch_target < address + JUMP_SIZE:
            return None
    if not covered or covered[-1].next_ip < address + JUMP_SIZE or covered[-1].is_invalid:
        return None
    if any(each.flow_control not in _PASSES_ON for each in covered[:-1]):
        return None
    return covered


def before_return(function: bytes, address: int, end: int) -> list[Instruction] | None:
    """What runs straight into the RET at `end`, enough for a jump; None if a branch leads into it."""
    instructions = list(Decoder(64, function, ip=address))
    covered = [each for each in instructions if each.ip < end < each.next_ip + JUMP_SIZE - 1]
    if not covered or end + 1 - covered[0].ip < JUMP_SIZE or covered[-1].next_ip != end:
        return None
    if any(covered[0].ip < each.near_branch_target <= end for each in instructions):
        return None
    return covered if all(each.flow_control == FlowControl.NEXT for each in covered) else None


def moved(instructions: list[Instruction], address: int) -> bytes:
    """The same instructions, encoded to run at `address`."""
    encoder = BlockEncoder(64)
    encoder.add_many(instructions)
    try:
        return encoder.encode(address)
    except ValueError as error:
        raise CannotPatch(str(error)) from error
