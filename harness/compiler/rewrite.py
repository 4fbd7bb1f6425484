"""The few edits that preprocessed CUDA needs before a host compiler takes it. Every line keeps its number."""

import re
from collections.abc import Iterator

_OPAQUE = re.compile(r'^#.*$|"(?:\\.|[^"\\\n])*"|(?<!\w)\'(?:\\.|[^\'\\\n])+\'', re.M)
_LINE_MARKER = re.compile(r'# (\d+) "((?:\\.|[^"\\])*)"')
_ALIGNMENT = re.compile(r"\b(?:alignas|__align__)\s*\((?:[^()]|\([^()]*\))*\)")
_CONSTRUCTS = (
    (r"\bwmma\b", "tensor cores (mma.h)"),
    (r"\bcub\s*::", "CUB"),
    (r"\bthrust\s*::", "Thrust"),
    (r"\bcuda\s*::\s*(?!std\b)|\b__pipeline_|\bmemcpy_async\b", "libcu++ or asynchronous copies"),
    (r"\bthis_cluster\b|\bcluster_group\b", "thread-block clusters"),
    (r"\bblock_tile_memory\b", "a cooperative-groups tile wider than a warp"),
    (r"\btex[123]D|\bsurf[123]D", "textures"),
)

Edit = tuple[int, int, str]


def _masked(text: str) -> str:
    """The text with strings and line markers blanked, at the same offsets."""
    return _OPAQUE.sub(lambda match: " " * len(match[0]), text)


def _closing(code: str, start: int) -> int:
    """The offset just past the bracket that closes the one at `start`."""
    depth = 0
    for match in re.compile(r"[(){}]").finditer(code, start):
        depth += 1 if match[0] in "({" else -1
        if depth == 0:
            return match.end()
    return len(code)


def _applied(text: str, edits: list[Edit]) -> str:
    pieces, done = [], 0
    for start, end, replacement in sorted(edits):
        if start >= done:
            kept = "".join(f"\n{line}" if line.startswith("#") else "\n" for line in text[start:end].split("\n")[1:])
            pieces += [text[done:start], replacement, kept]
            done = end
    return "".join(pieces) + text[done:]


def _unsupported(construct: str) -> str:
    return 'harness_unsupported("{}")'.format(re.sub(r'["\\\n]', "'", construct))


def for_host(text: str) -> str:
    code = _masked(text)
    edits = [*_shared_declarations(code), *_assembly(code, text)]
    # An explicit return excuses a thread from later barriers; running past one does not.
    edits += [(*match.span(), "{ harness_returning(); return; }") for match in re.finditer(r"\breturn\s*;", code)]
    return _applied(text, edits)


def _shared_declarations(code: str) -> Iterator[Edit]:
    """A static one becomes thread-local, which lists it in the symbol table, and is set far from its neighbours."""
    qualifier = r"(?:(?:extern|static|volatile|const)\s+|(?:alignas|__align__)\s*\((?:[^()]|\([^()]*\))*\)\s*)*"
    for match in re.finditer(rf"\b{qualifier}__shared__\b", code):
        end = match.end()
        while found := re.compile(r"[;{]").search(code, end):
            if found[0] == ";":
                end = found.start()
                break
            end = _closing(code, found.start())
        declaration = " ".join(_ALIGNMENT.sub("", code[match.start() : end]).replace("__shared__", " ").split())
        if re.search(r"\bextern\b", declaration):
            declaration = re.sub(r"\bextern\b", "", declaration)
            reference = r"(&\1)[]\2 = harness_dynamic_shared()"
            yield match.start(), end, "static " + re.sub(r"(\w+)\s*\[\s*\]((?:\s*\[[^]]*\])*)", reference, declaration)
        else:
            yield match.start(), end, f"thread_local __attribute__((aligned(65536))) {declaration}"


def _assembly(code: str, text: str) -> Iterator[Edit]:
    for match in re.finditer(r"\b(?:asm|__asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(", code):
        end = _closing(code, match.end() - 1)
        body = text[match.end() : end]
        if re.match(r'\s*""\s*[:)]', body):
            yield match.start(), end, "(void)0"  # an empty statement, there to hold the optimiser back
        elif not body.startswith('"" "'):  # which is how the C library renames a function
            yield match.start(), end, _unsupported("inline PTX")


def _function_bodies(code: str) -> Iterator[tuple[int, int]]:
    opening = re.compile(r"\)\s*(?:(?:const|noexcept)\s*)*(\{)")
    position = 0
    while match := opening.search(code, position):
        position = _closing(code, match.start(1))
        yield match.start(1), position


def without_functions(text: str, errors: dict[tuple[str, int], str]) -> tuple[str, list[str]]:
    """Empty each function that holds an error, by file and line, so that the rest of the file can still run.

    Also returns the errors that no construct known to be beyond the CPU explains.
    """
    offsets: dict[int, str] = {}
    file, number, offset = "", 0, 0
    for line in text.split("\n"):
        if marker := _LINE_MARKER.match(line):
            file, number = marker[2], int(marker[1]) - 1
        elif (file, number) in errors:
            offsets[offset + len(line)] = errors[file, number]
        number, offset = number + 1, offset + len(line) + 1
    code = _masked(text)
    edits, unexplained = [], []
    for start, end in _function_bodies(code):
        line_end = text.find("\n", end)
        if error := next((message for at, message in offsets.items() if start < at <= line_end), None):
            construct = known_construct(code[start:end], error)
            unexplained += [] if construct else [error]
            edits.append((start, end, f"{{ {_unsupported(construct or error)}; }}"))
    return _applied(text, edits), unexplained


def known_construct(code: str, error: str) -> str | None:
    if intrinsic := re.search(r"'(__\w+)' (?:was not declared|does not name)|(?:identifier|name) '(__\w+)'", error):
        return intrinsic[1] or intrinsic[2]
    return next((name for pattern, name in _CONSTRUCTS if re.search(pattern, code)), None)
