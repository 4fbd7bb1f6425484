"""Branches, calls, and the ways in which a thread or a launch ends."""

from harness.ptx.names import Memory
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Operand, UnsupportedError, Vector


@instruction("bra")
def branch(op: Operation) -> str:
    op.flag("uni")
    return f"goto {op.names.label(op.text(0))};"


@instruction("brx.idx")
def branch_by_index(op: Operation) -> str:
    op.flag("uni")
    cases = " ".join(f"case {at}: goto {label};" for at, label in enumerate(op.names.branch_targets(op.text(1))))
    failure = f'ptx_fail(thread, {op.site}, CRASH, "branches past the end of a table");'
    return f"switch ({op.get(0, 'u32')}) {{ {cases} }} {failure}"


@instruction("ret")
def leave(op: Operation) -> str:
    op.flag("uni")
    return "goto end;"


@instruction("exit")
def end_thread(op: Operation) -> str:
    return "ptx_exit(thread);"


@instruction("trap", "brkpt")
def trap(op: Operation) -> str:
    return f'ptx_fail(thread, {op.site}, CRASH, "executes a trap");'


@instruction("nanosleep")
def sleep(op: Operation) -> str:
    return f"ptx_sleep(thread, {op.site}, {op.get(0)});"


@instruction("call")
def call(op: Operation) -> str:
    """Every function takes the addresses of its results and then of its parameters."""
    op.flag("uni")
    at = 1 if isinstance(op.operand(0), Vector) else 0
    lists = [operand for operand in op.operands if isinstance(operand, Vector)]
    given = [_parameter(op, each) for operands in lists for each in operands.elements]
    name, symbols = op.text(at), op.names.symbols
    if name not in symbols.functions:
        callee = f"function_at(thread, {op.site}, {op.get(at, 'u64')})"
    elif symbols.module.functions[name].body:
        op.names.callees.add(name)
        callee = f"function{symbols.functions[name]}"
    else:
        return _system_call(op, name, given)
    table = f"char* given[] = {{{', '.join([*given, 'nullptr'])}}};"
    return f"{table} ptx_check_stack(thread, {op.site}); {callee}(thread, given);"


def _parameter(op: Operation, operand: Operand) -> str:
    if isinstance(found := op.names.lookup(op.text(operand)), Memory) and found.bytes:
        return found.bytes
    raise UnsupportedError("a call that passes a register")


def _system_call(op: Operation, name: str, given: list[str]) -> str:
    match name, given:
        case "vprintf", [result, text, arguments]:
            return f"*(s32*){result} = ptx_print(thread, {op.site}, *(u64*){text}, *(u64*){arguments});"
        case "__assertfail", [message, *_]:
            return f"ptx_assertion_failed(thread, {op.site}, *(u64*){message});"
    raise UnsupportedError(f"a call of {name}, which this file does not define")
