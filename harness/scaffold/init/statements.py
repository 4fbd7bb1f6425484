"""The body of a C++ function, respelt as Python's statements, so that one reader serves CUDA, Triton and CuPy.

Blocks are flattened, and what Python has no spelling for becomes a call or a spare operator:

    k<T><<<g, b>>>(x)   k["T"][launch(g, b)](x)        *p, &x          ~p, +x
    (float4*)p          "float4" ** p                  a ? b : c       a and b or c
    for (i = a; i < n; i += s)      i = loop(a, s); if i < n: pass

A statement that Python still cannot read becomes `unread(...)` of the names in it.
"""

import ast
import keyword
import re
import warnings
from collections.abc import Iterator, Sequence

_SAME_IN_BOTH = {"if", "else", "for", "while", "return", "break", "continue", "and", "or", "not"}
_TYPE = r"(?:(?:const|unsigned|volatile|long|struct) )*[\w.]+(?: const)?"
_NUMERIC = r"(?:(?:const|unsigned|long) )*(?:int|long|unsigned|short|char|float\w*|double|half|\w+_t|uint|T)"
_AFTER_OPERATOR = r"(^|[-+*/%(\[,=<>&|~] |\b(?:return|and|or|not) )"
_RESPELLINGS = (
    (r"# [^;]*; ?|\[ [&=] \](?: \( \))? |\btemplate (?=\w+ <)", ""),
    (r"\b(\d+) \. (\d\w*|[fF]\b)", r"\1.\2"),
    (r"(?<=\d[eE]) ([-+]) (?=\d)", r"\1"),
    (r"\b(\d+\.?\d*(?:[eE][-+]?\d+)?)(?:[fF]|[uUlL]+)\b", r"\1"),
    (r"(?<=\w) :: (?=\w)", "."),
    (r"(?:->|\.) ", "."),
    (r"(?<=\w) \.", "."),
    (r"<<< ([^;]*?) > > >", r"[ launch ( \1 ) ]"),
    (r"\b\w+_cast < ([\w. ]+?) \* > \(", r'cast ( "\1" ,'),
    (r"\b\w+_cast < [\w. &]+ > ", ""),
    (r"(?<=\w) < ([\w.][\w. ,*]*?) > (?=\(|\[ launch)", r' [ "\1" ] '),
    (rf"sizeof \( ({_TYPE}) \)", r'sizeof ( "\1" )'),
    (rf"\( ({_TYPE})(?: \*)+ \)", r'"\1" **'),
    (rf"(?<!\w )\( {_NUMERIC} \) (?=[\w(])", ""),
    (r"< <", "<<"),
    (r"(?<=[\w)\]]) > > (?=[\w(])", " >> "),
    (r"(?<=\]) (?:\+ \+|- -) ;", " += 1 ;"),
    (r"\+ \+ |- - |~ ", ""),
    (r"&&|\?", "and"),
    (r"\|\|", "or"),
    (r"! ", "not "),
    (r"\b(?:case ([\w.]+)|default) :", r"case ( \1 ) ;"),
    (r" : ", " or "),
)
_DECLARATION = re.compile(
    r"(?!return |else |throw |delete |goto )((?:[\w.]+ (?:< [^=()]*> )?)+)(?:[*&] |const |__restrict\w* )*"
    r"(?=\w+(?: [=(\[,]|$))"
)
_HEAD = re.compile(r"(?:else |do )*(if|while|for|switch|\w*KERNEL_LOOP\w*)(?: constexpr)? \(")
_LEAVES = re.compile(r"(?:return|continue|break|throw|exit)\b")


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) and name not in _SAME_IN_BOTH else name


def statements(tokens: Sequence[str]) -> list[ast.stmt]:
    plain = ("0" if token[0] in "\"'" else python_name(token) for token in tokens)
    text = " ".join(plain).replace("assert_ (", "require (") + " ;"
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    pieces = [" ".join(piece) for piece in _pieces(text.split()) if piece]
    following = [*pieces[1:], ""]
    return [each for piece, after in zip(pieces, following, strict=False) for each in _statements(piece, after)]


def expression(tokens: Sequence[str]) -> ast.expr:
    match statements(("return", *tokens)):
        case [ast.Return(value=ast.expr() as value)]:
            return value
    return ast.Constant(None)


def _pieces(tokens: Sequence[str]) -> Iterator[list[str]]:
    """Split at semicolons and at the braces of blocks. The braces of an initialiser become a list's brackets."""
    piece: list[str] = []
    lists = 0
    for token in tokens:
        in_for = "for" in piece[:2] and piece.count("(") > piece.count(")")
        is_lambda = piece[-1:] in (["("], [","]) and any("DISPATCH" in each for each in piece)
        if token == "{" and piece and piece[-1] not in (")", "else", "do", "try_") and not is_lambda:
            piece.append("[")
            lists += 1
        elif token == "}" and lists:
            piece.append("]")
            lists -= 1
        elif token in ("{", "}") or (token == ";" and not in_for):
            yield [*piece, *")" * (piece.count("(") - piece.count(")"))]
            piece, lists = [], 0
        elif piece or token not in (")", ","):
            piece.append(token)


def _statements(text: str, following: str) -> Iterator[ast.stmt]:
    if not (head := _HEAD.match(text)):
        yield from _simple(re.sub(r"^(?:else|do)\b ?", "", text))
        return
    depth, end = 1, head.end()
    while depth and end < len(text):
        depth += (text[end] == "(") - (text[end] == ")")
        end += 1
    inside, rest = text[head.end() : end - 1].strip(), text[end:].strip()
    if head[1] == "for":
        start, condition, step, *_ = (*(part.strip() for part in inside.split(";")), "", "")
        if counter := re.fullmatch(r"[\w. ]*?(\w+) = ([^,]*)", start):
            stride = step.partition("+=")[2] or "1"
            yield from _simple(f"auto {counter[1]} = loop ( {counter[2]} , {stride} )")
        else:
            yield from _simple(start)
        yield from _parsed(f"if {condition or 1} : pass")
    elif "LOOP" in head[1]:
        name, bound, *_ = *inside.split(","), "0"
        yield from _parsed(f"{name} : auto = loop ( threadIdx.x , 1 )\nif {name} < {bound} : pass")
    elif head[1] == "switch":
        yield from _parsed(f"switch ( {inside} )")
    else:
        yield from _parsed(f"if {inside} : {'return' if _LEAVES.match(rest or following) else 'pass'}")
    if rest:
        yield from _statements(rest, following)


def _simple(text: str) -> Iterator[ast.stmt]:
    if not (declared := _DECLARATION.match(text)):
        yield from _parsed(text)
        return
    kind = declared[1].split()[-1]
    declarators, depth = [""], 0
    for token in text[declared.end() :].split():
        depth += (token in "([") - (token in ")]")
        if token == "," and not depth:
            declarators.append("")
        else:
            declarators[-1] += f"{token} "
    for declarator in declarators:
        name, _, value = declarator.lstrip("*& ").partition(" ")
        if value.startswith("(") and kind.isidentifier():
            value = f"= {kind} {value}"
        yield from _parsed(f"{name} : auto {value if value.startswith('=') else '= None'}")


def _parsed(text: str) -> list[ast.stmt]:
    for operator, spare in ((r"\*", "~"), ("&", "+")):
        text = re.sub(rf"{_AFTER_OPERATOR}{operator} ", rf"\1{spare} ", text)
    text = re.sub(r"^~ (.*?) ([-+*/|&^]?=) ", r"( \1 ) [ 0 ] \2 ", text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text.strip()).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            names = [ast.Name(name) for name in re.findall(r"\b[A-Za-z_]\w*", text)]
    call = ast.Call(ast.Name("unread"), list(names), [])
    assigned = re.match(r"(\w+) (?:: auto )?= ", text)
    return [ast.Assign([ast.Name(assigned[1])], call) if assigned else ast.Expr(call)]
