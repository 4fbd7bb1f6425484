"""The questions that a compilation answers besides making code: symbols, parameter types and the layout of structs."""

from collections.abc import Mapping
from dataclasses import replace

from harness.compiler import ptx, signature
from harness.compiler.binary import Kernel, Unit

MEMBERS_FILE = "harness_members"  # in a compiler's messages. Its line N is the Nth of `members`
_OPTION = "--describe="


def member_key(owner: str, path: str) -> str:
    """`owner` is a variable, or `kernel#2` for a parameter. `path` leads to a member: ".shape[1].x", or ""."""
    return f"{owner}@{path}"


def member_option(owner: str, path: str) -> str:
    """The request travels with the options, and so is part of the cache's key."""
    return _OPTION + member_key(owner, path)


def is_request(option: str) -> bool:
    return option.startswith(_OPTION)


class Probes:
    def __init__(self, unit: Unit) -> None:
        self.members = [option.removeprefix(_OPTION) for option in unit.options if is_request(option)]
        owners = dict.fromkeys(key.rpartition("@")[0] for key in self.members)
        self.variables = [owner for owner in owners if "#" not in owner]
        self._signatures = {name: f"&harness_probe<{signature.probe_type(name)}>" for name in unit.kernels}
        self._layouts = {key: f"&harness_probe<harness_member_{number}>" for number, key in enumerate(self.members)}

    @property
    def source(self) -> str:
        lines = []
        for number, key in enumerate(self.members):
            owner, _, path = key.rpartition("@")
            kernel, _, position = owner.rpartition("#")
            whole = f"harness_nth<{position}, decltype({kernel})>::harness_type" if kernel else f"decltype({owner})"
            lines.append(
                f"using harness_whole_{number} = harness_holder<{whole}>; "
                f"using harness_member_{number} = HARNESS_MEMBER(harness_whole_{number}, harness_value{path});\n"
            )
        return f'\n#line 1 "{MEMBERS_FILE}"\n' + "".join(lines)

    @property
    def expressions(self) -> list[str]:
        """Those whose symbols are wanted."""
        variables = (f"&{name}" for name in self.variables)
        return list(dict.fromkeys((*self._signatures, *self._signatures.values(), *self._layouts.values(), *variables)))

    def kernels(self, symbols: Mapping[str, str], code: str, log: str) -> dict[str, Kernel]:
        """`code` is the PTX, and `log` is the assembler's."""
        members = {key: signature.numbers(symbols[probe]) for key, probe in self._layouts.items()}
        variables = {name: symbols[f"&{name}"] for name in self.variables}
        return {
            name: replace(
                ptx.describe(symbols[name], signature.decode(symbols[probe]), code, log),
                members=members,
                variables=variables,
            )
            for name, probe in self._signatures.items()
        }
