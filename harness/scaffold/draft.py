"""The text of a first suite, and of references that refuse to pass until they are written."""

import json
import keyword
import re
from collections.abc import Sequence

from harness import dtypes
from harness.scaffold.scan import Field, ScannedKernel
from harness.suite.expr import FUNCTIONS, TRUTH
from harness.suite.model import Role

_RESERVED = {*keyword.kwlist, *FUNCTIONS, *TRUTH, "gpu", "rng", "seed", "dtype", "block", "np"}
_AWKWARD = (33, 17, 9, 5, 3)
_NOT_A_SIZE = re.compile(r"seed|flag|mode|offset|stride|^ld|pitch|step|block|iter|rep", re.I)


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"(?:[\w./][\w./:-]*)?\w", text) else json.dumps(text, ensure_ascii=False)


def _name(name: str) -> str:
    return f"{name}_" if name in _RESERVED else name


def _leaves(fields: Sequence[Field]) -> list[Field]:
    return [leaf for field in fields for leaf in (_leaves(field.members) if field.members else [field])]


def _sizes(kernel: ScannedKernel) -> list[str]:
    """Name the integer parameters that seem to be sizes."""
    sizes = []
    for field in _leaves(kernel.fields):
        is_scalar = not field.pointer and field.lanes == 1 and not field.extent
        if is_scalar and re.match("u?int(32|64)", field.dtype or "") and not _NOT_A_SIZE.search(field.name):
            sizes.append(_name(field.name))
    rank = max((field.rank for field in _leaves(kernel.fields)), default=0)
    sizes = list(dict.fromkeys(sizes))
    if rank > max(len(sizes), 1):  # an accessor brings its own sizes
        sizes += [f"size{axis}" for axis in range(len(sizes), rank)]
    return sizes or ["size"]


class _Variant:
    def __init__(self, kernel: ScannedKernel) -> None:
        self.kernel, self.sizes = kernel, _sizes(kernel)
        self.name = kernel.name.replace("::", "_")
        self.args: dict[str, str] = {}
        self.roles: dict[str, Role] = {}
        arrays = [field for field in _leaves(kernel.fields) if field.pointer]
        self._output = arrays[-1] if arrays and not any(field.role.is_output for field in arrays) else None
        self.passed = [self._declare(field) for field in kernel.fields]
        self.globals = [f"{_quoted(name)}: {self._declare(field)}" for name, field in kernel.constants.items()]

    def _declare(self, field: Field) -> str:
        """Declare a field among the arguments, and return what the launch passes for it."""
        name, known = _name(field.name), field.dtype is not None
        if field.members:
            members = ", ".join(f"{member.name}: {self._declare(member)}" for member in field.members)
            return f"[{{{members}}}]" if field.extent else f"{{{members}}}"
        if not field.pointer and not known:
            return "{}"
        is_variable = field in self.kernel.constants.values()
        if not field.pointer and (field.lanes > 1 or field.extent) and not (is_variable and field.extent):
            return str([1] * field.lanes)
        note = "" if known else f"  # TODO: the type of the elements of {field.type or name}"
        role = Role.OUT if field is self._output else field.role
        if field.pointer or field.extent:
            sizes = [*self.sizes, str(field.lanes)] if field.lanes > 1 else self.sizes
            if field.rank:
                sizes = self.sizes[: field.rank]
            if field.extent:
                sizes = [field.extent if re.fullmatch(r"[\d\s*+()]+", field.extent) else "1"]
            shape = sizes[0] if len(sizes) == 1 else f"[{', '.join(sizes)}]"
            stated = "" if role is Role.IN else f", role: {role}"
            self.args[name] = f"{{dtype: {field.dtype or 'float32'}, shape: {shape}{stated}}}{note}"
            self.roles[name] = role
        elif name in self.sizes:
            self.args[name] = str(field.dtype)
        else:
            is_whole = (dtype := dtypes.find(field.dtype)) and not dtype.is_float
            self.args[name] = f"{{dtype: {field.dtype}, value: {1 if is_whole else 1.5}}}  # TODO: its value"
            self.roles[name] = Role.IN
        return name

    @property
    def signature(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What its reference takes, and what it returns."""
        inputs = tuple(name for name, role in self.roles.items() if role.is_input)
        return inputs, tuple(name for name, role in self.roles.items() if role.is_output)

    def lines(self, shared: dict[str, str], reference: str | None) -> list[str]:
        kernel = self.kernel
        tuned = {
            _name(name): value for name, value in kernel.template if value and re.fullmatch(r"\d+|true|false", value)
        }
        values = []
        for parameter, value in kernel.template:
            if value is None:
                values.append("{dtype}")
            else:
                values.append(f"{{{_name(parameter)}}}" if _name(parameter) in tuned else value)
        name = f"{kernel.name}<{', '.join(values)}>" if values else kernel.name
        block = next((name for name, value in tuned.items() if value == "256"), "block")
        flat = "y" not in kernel.uses
        params = ({block: "256" if flat else "16"} if block == "block" else {}) | tuned
        rows, columns = ["1", *self.sizes][-2:]
        grid = (
            f"cdiv({' * '.join(self.sizes)}, {block})" if flat else f"[cdiv({columns}, {block}), cdiv({rows}, {block})]"
        )
        own = [f"      {name}: {text}" for name, text in self.args.items() if name not in shared]
        lines = [f"  {self.name}:"]
        if reference:
            lines.append(f"    reference: {reference}")
        if own:
            lines += ["    args:", *own]
        lines += [
            f"    params: {{{', '.join(f'{key}: [{value}]' for key, value in params.items())}}}  # axes to tune",
            "    launch:",
            f"      kernel: {_quoted(name)}",
            f"      grid: {grid}  # TODO: as in your own launch",
            f"      block: {block if flat else f'[{block}, {block}]'}",
        ]
        if "shared" in kernel.uses:
            lines.append(f"      shared: 4 * {block}  # TODO: bytes of dynamic shared memory")
        if "cooperative" in kernel.uses:
            lines.append("      cooperative: true")
        note = "  # TODO: {} stands for a struct's members" if "{}" in self.passed else ""
        lines.append(f"      args: [{', '.join(self.passed)}]{note}")
        if self.globals:
            lines.append(f"      globals: {{{', '.join(self.globals)}}}")
        return lines


def _cases(variants: Sequence[_Variant]) -> list[str]:
    sizes = list(dict.fromkeys(size for variant in variants for size in variant.sizes))
    has_type_parameter = any(value is None for each in variants for _, value in each.kernel.template)
    typed = ", dtype: [float32]" if has_type_parameter else ""
    most = max(len(variant.sizes) for variant in variants)

    def case(values: Sequence[object]) -> str:
        return "{" + ", ".join(f"{size}: {values[at % len(values)]}" for at, size in enumerate(sizes)) + typed + "}"

    check = case(["[1, 1000, 4099]"]) if len(sizes) == 1 else f"[{case([1])}, {case(_AWKWARD if most < 5 else (3, 2))}]"
    return [
        "cases:",
        f"  check: {check}  # small and awkward: checked on every device",
        f"  bench: {case([f'2**{24 // most}'])}  # real sizes: checked and timed, on a GPU",
    ]


def draft(kernels: Sequence[ScannedKernel], source: str, references: str, include: Sequence[str]) -> tuple[str, str]:
    """Return the texts of the suite and of `references`. Kernels with equal inputs and outputs share a reference."""
    variants = [_Variant(kernel) for kernel in kernels]
    functions: dict[tuple[tuple[str, ...], tuple[str, ...]], str] = {}
    for variant in variants:
        functions.setdefault(variant.signature, _name(variant.name))
    shared = {
        name: text for name, text in variants[0].args.items() if all(each.args.get(name) == text for each in variants)
    }
    first = functions[variants[0].signature]
    lines = [
        "# Types and names come from the kernels' signatures. Shapes, roles and launch sizes are guesses: check them.",
        f"source: {_quoted(source)}",
    ]
    if include:
        lines.append(f"include: [{', '.join(map(_quoted, include))}]")
    lines += [f"reference: {_quoted(f'{references}:{first}')}  # TODO: fill it in", "", *_cases(variants), ""]
    if shared:
        lines.append("args:  # role: in (the default), out, inout or scratch")
        lines += [f"  {name}: {text}" for name, text in shared.items()]
        lines.append("")
    lines += ["# cost: {bytes: ..., flops: ...}  # of an ideal kernel, for the throughput column", "", "variants:"]
    for variant in variants:
        function = functions[variant.signature]
        lines += variant.lines(shared, None if function == first else _quoted(f"{references}:{function}"))
    stubs = (_stub(name, *signature) for signature, name in functions.items())
    heading = '"""Floats come as float64: NumPy arrays, or tensors if you import torch."""\n'
    return "\n".join(lines) + "\n", "\n\n".join([heading, *stubs])


def _stub(name: str, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    returned = ", ".join(f'"{output}": ...' for output in outputs)
    return (
        f"def {name}({', '.join(inputs)}):\n"
        f"    # Any size or other argument of the suite may be asked for by name too.\n"
        f"    # return {{{returned}}}\n"
        f'    raise NotImplementedError("the reference is not filled in yet. Make it return {", ".join(outputs)}.")\n'
    )
