"""-D and -U as lines of source.

On a command line they would apply to the compiler's built-in headers too, where a macro called `size` or `T` breaks
code that is not the user's. NDEBUG and reserved names are meant for those headers, and stay options.
"""

import re
from collections.abc import Iterable

_OPTION = re.compile(r"(?:(-D|--define-macro=)|-U|--undefine-macro=)(?!NDEBUG\b|_)([^=]+)(?:=(.*))?", re.S)


def split_macros(options: Iterable[str]) -> tuple[str, list[str]]:
    """The lines, and the options that are left."""
    lines, rest = [], []
    for option in options:
        if not (match := _OPTION.fullmatch(option)):
            rest.append(option)
        elif match[1]:
            lines.append(f"#define {match[2]} {1 if match[3] is None else ' '.join(match[3].splitlines())}\n")
        else:
            lines.append(f"#undef {match[2]}\n")
    return "".join(lines), rest
