"""Finds the uses of a wgmma's result that come before its wait.

Each register that may hold such a result has a tag: the number of the group that makes it. A copy passes the tag on,
since ptxas gives both registers one place, and a further wgmma may accumulate on it. Any other use must wait.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from harness.ptx.names import Names
from harness.ptx.operation import Operation, Translate, watcher
from harness.ptx.syntax import Instruction, Name, Operand, Pair, Vector

_PRODUCT = "wgmma.mma_async"
_COPIES = ("mov.", "selp.")


@watcher(_PRODUCT)
def watch_results(names: Names) -> Translate:
    tags = {name: f"tags[{at}]" for at, name in enumerate(_holders(names.instructions))}
    names.declarations.append(f"u32 tags[{len(tags) + 1}] = {{}};")

    def latest(registers: Iterable[str]) -> str:
        value = "0"
        for name in dict.fromkeys(registers):
            if name in tags:
                value = tags[name] if value == "0" else f"later_group({tags[name]}, {value})"
        return value

    def before(op: Operation) -> str:
        instruction = op.instruction
        check, tag, read = "", "0", latest(_sources(instruction))
        if instruction.opcode.startswith("selp.") and read != "0":
            tag = f"{op.get(3, 'pred')} ? {latest(_names([op.operand(1)]))} : {latest(_names([op.operand(2)]))}"
        elif instruction.opcode.startswith(_COPIES):
            tag = read
        elif read != "0":
            check = f"require_finished(thread, {op.site}, {read}); "
        if instruction.opcode.startswith(_PRODUCT):
            tag = "thread->committed_products + 1"
        targets = [tags[name] for name in _targets(instruction) if name in tags]
        return f"{check}{' = '.join(targets)} = {tag}; " if targets else check

    return before


def _holders(instructions: list[Instruction]) -> list[str]:
    """The accumulators, and the registers to which copies may take them."""
    holders, copied_to = list[str](), defaultdict[str, list[str]](list)
    for instruction in instructions:
        if instruction.opcode.startswith(_PRODUCT):
            holders += _targets(instruction)
        elif instruction.opcode.startswith(_COPIES):
            for source in _sources(instruction):
                copied_to[source] += _targets(instruction)
    for name in holders:  # which grows meanwhile
        holders += copied_to.pop(name, ())
    return list(dict.fromkeys(holders))


def _targets(instruction: Instruction) -> Iterator[str]:
    return _names(instruction.operands[:1])


def _sources(instruction: Instruction) -> Iterator[str]:
    return _names(instruction.operands[1:])


def _names(operands: Iterable[Operand]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Name) and operand.text != "_":
            yield operand.text
        elif isinstance(operand, Vector):
            yield from _names(operand.elements)
        elif isinstance(operand, Pair):
            yield from _names(operand)
