"""Which host functions launch a kernel, and all the host code that decides how they do so."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

from harness.compiler import outlines
from harness.gating.reach.codebase import Codebase, closure
from harness.gating.reach.definitions import Definition, Role, Tokens, declares, split

_ON_DEVICE = (Role.KERNEL, Role.DEVICE)
_ONLY_ASKS = re.compile(r"\b(?:cudaFuncGetAttributes|cudaOccupancy\w+) \([^;]*")
_DOES_MORE_THAN_PICK = re.compile(r"\b(?:for|while(?! \( (?:0|false) \))|cudaMalloc\w*|cudaMemcpy|cudaEventRecord) \(")
_BRANCHES = {"else", "case", "default", "return", ":"}
_REPORTS = {"abort", "exit", "throw", "fprintf", "cerr"}
_ACTS = re.compile(r"<<<|\bcu(?:da)?(?:Device|Ctx|Stream|Event|Func|Mem|Malloc|Free|Set|Launch|Graph)\w* \(")
_FOR_OTHER_VENDORS = re.compile(r"# define (?:cu|CU)\w+ (?:hip|HIP|mu|MU)\w+ ;")
_ASSIGNED = re.compile(r"(\w+)(?: (?:\.|->) \w+| \[[^\]]*\])* [-+*/%&|^]?= ")
_LAID_OUT = re.compile(r"sizeof \( (?:struct )?(?:\w+ :: )*(\w+)|(\w+)(?= (?:\w+ (?:= )?)?\{)|(\w+)(?= \w+ \()")


def find(code: Codebase, written: str, source: str) -> list[Definition]:
    """The kernel or the launcher that a suite with this source means by a name such as `ops::scale<float>`."""
    *scope, name = plain_name(written).split("::")
    found = [each for each in code.resolve("".join(scope[-1:]), name, source) if each.role is not Role.PROTOTYPE]
    if found:
        return found
    # A macro may put the name together.
    near = [each for file in sorted(code.unit(source)) for each in code.definitions(file)]
    makers = {each.name for each in near if any(pattern.fullmatch(name) for pattern in each.pasted)}
    return [each for each in near if each.role is not Role.MACRO and each.tokens[0] in makers]


def plain_name(written: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>|\s", "", written)) != written:
        written = shorter
    return written.partition("<")[0]


class Launchers:
    def __init__(self, code: Codebase, is_exempt: Callable[[str], bool] = lambda _: False) -> None:
        self.code, self._is_exempt = code, is_exempt
        self._setters = cache(self._setting)
        self.setters: set[Definition] = set()  # all that `_setting` has given
        self.of, self._used = cache(self._of), cache(lambda user: set(code.used_by(user)))
        self._deciding = cache(lambda user: [each for each in self._used(user) if not _is_idle(each, user)])
        self._fields = cache(self._in_order)

    def _of(self, kernel: Definition) -> dict[Definition, set[str]]:
        """Its launchers and their dispatchers, each with the names through which it gets to the kernel."""
        found: dict[Definition, set[str]] = {}

        def carriers(used: Definition) -> Iterator[Definition]:
            """Macros, tables and variables stand for the kernel, and so does a function that returns it."""
            for user in self.code.users(used):
                if user.role in (*_ON_DEVICE, Role.PROTOTYPE) or self._only_asks(user, used):
                    continue
                if used.role is Role.FUNCTION and used is not kernel and not user.has_launch:
                    continue
                if user.may_launch:
                    found.setdefault(user, set()).update(used.names)
                    yield from self._assigned(user, used)
                if not user.may_launch or _returns(user, used.name):
                    yield user

        def dispatchers(used: Definition) -> Iterator[Definition]:
            if used.role in (Role.FUNCTION, Role.VALUE) and used.name != "main":
                yield from (user for user in self.code.users(used) if self._picks(user, used))

        closure([kernel], carriers)
        every = closure(found, dispatchers)
        return {each: found.get(each, set()) for each in every}

    def _only_asks(self, user: Definition, used: Definition) -> bool:
        if user.role is Role.UNKNOWN and user.file == used.file:  # the one mention is the kernel's own definition
            return user.tokens.count(used.name) == 1 and not user.has_launch
        return used.name in user.words and used.name not in _ONLY_ASKS.sub("", user.text).split()

    def _assigned(self, user: Definition, used: Definition) -> Iterator[Definition]:
        """The members and the global variables in which a function stores the kernel."""
        for name in re.findall(rf"(\w+) (?:=|\() (?:& )?{re.escape(used.name)}\b(?! \()", user.text):
            yield from (each for each in self._used(user) if each.role is Role.VALUE and name in each.names)

    def _picks(self, user: Definition, launcher: Definition) -> bool:
        """Whether it runs just one launcher, and chooses that or its template arguments, or does nothing else.

        A variable or a table that holds the launcher does so too.
        """
        if user.role is Role.VALUE:
            return launcher.role is Role.FUNCTION and user.words.isdisjoint(("using", "typedef", "decltype"))
        if user.role is not Role.FUNCTION or user.name == "main" or _DOES_MORE_THAN_PICK.search(user.text):
            return False
        only_forwards = user.tokens.count(";") <= 2
        is_choice = only_forwards or f"{launcher.name} <" in user.text or not user.words.isdisjoint(("else", "case"))
        if not (is_choice or "if" in user.words or "?" in user.tokens):
            return False
        user = _with_cases_of(user, launcher.names)
        called = (name for name, following in pairwise(user.tokens) if following in "(<" and name.isidentifier())
        callees = (each for name in set(called) - {user.name} for each in self.code.visible(name, user.file))
        names = {launcher.name} | {each.name for each in callees if self._launches(each)}
        sites = [at for at, token in enumerate(user.tokens) if token in names and at > user.tokens.index("{")]
        if any(_BRANCHES.isdisjoint(user.tokens[start:end]) for start, end in pairwise(sites)):
            return False
        return is_choice or len(sites) > 1

    def _launches(self, function: Definition) -> bool:
        kernels = (each.name for each in self.code.definitions(function.file) if each.role is Role.KERNEL)
        return function.role is Role.FUNCTION and (function.has_launch or not function.words.isdisjoint(kernels))

    def reached(self, functions: Iterable[Definition], compiled: Collection[str]) -> set[Definition]:
        """All that these may run or launch, where only those files are compiled."""

        def following(user: Definition) -> Iterable[Definition]:
            return () if user.role in _ON_DEVICE else (each for each in self._used(user) if each.file in compiled)

        return closure((each for each in functions if each.file in compiled), following)

    def parts(self, function: Definition, through: Collection[str], others: Collection[str]) -> set[Definition]:
        """The function, and the macros, constants, types and helpers that it uses.

        It launches `through` those names, and is a dispatcher if there are none. `others` names the kernels and the
        launchers, which are judged by themselves.
        """
        start = function
        if function.name == "main":
            start = _launching_statements(function, through)
        elif not through and function.role is Role.VALUE:
            start = _with_rows_of(function, others)
        elif not through:
            start = _with_cases_of(function, others)
        found = {start, *(each for each in self.code.visible(start.name, start.file) if each.role is Role.PROTOTYPE)}

        def following(user: Definition) -> Iterator[Definition]:
            for each in self._deciding(user):
                is_launcher = each.name in others and each.role is Role.FUNCTION
                is_foreign = each.is_member and each.scope[-1] not in mentioned
                if not (is_launcher or is_foreign):
                    yield each
            if user.role is Role.VALUE and user is not start:
                setters = self._setters(user, function.file)
                yield from (each for each in setters if each.name == "main" or each.name not in others)
            if user.role is Role.TYPE:
                yield from self._implied(user, is_laid_out=not user.names.isdisjoint(laid_out))

        count = 0
        while count != len(found):  # a member counts once its class has been mentioned
            count = len(found)
            mentioned = {word for each in found for word in (*each.words, *each.scope)}
            laid_out = {name for each in found for match in _LAID_OUT.findall(_body(each)) for name in match}
            found = closure(found, following)
        return {each for each in found if each.role is not Role.PROTOTYPE or "=" in each.tokens}

    def _setting(self, variable: Definition, file: str) -> list[Definition]:
        """Of each function that gives the variable a value, the statements that do so.

        For a data member, only the methods count that lie beside the class or in the launcher's `file`.
        """
        head = variable.text.partition(" = ")[0].rpartition("*")[2].split()
        if not variable.names or not {"const", "constexpr", "using", "typedef"}.isdisjoint(head):
            return []
        if variable.is_member:
            near = (each for name in {variable.file, file} for each in self.code.definitions(name))
            users = [each for each in near if each.scope[-1:] == variable.scope[-1:] and variable in self._used(each)]
            users = [each for each in users if each.name not in (*each.scope[-1:], "operator")]  # see `_implied`
        else:
            users = self.code.users(variable)
        functions = (each for each in users if each.role is Role.FUNCTION and not self._is_exempt(each.file))
        found = [part for each in functions if (part := _setting_statements(each, variable.names)).tokens]
        self.setters.update(found)
        return found

    def behind(self, setters: Collection[Definition], parts: set[Definition]) -> set[Definition]:
        """These statements, and those of a launcher's `parts` that decide the values that they assign."""

        def following(user: Definition) -> Iterator[Definition]:
            assigned = set(_ASSIGNED.findall(user.text)) if user in setters else set()
            return (each for each in self._deciding(user) if each in parts and assigned.isdisjoint(each.names))

        return closure(setters, following)

    def _implied(self, kind: Definition, *, is_laid_out: bool) -> Iterator[Definition]:
        """What is used of a class without being named. Its size and its initialisers depend on all of its fields."""
        for name in (kind.name, "operator"):
            found = [each for each in self.code.visible(name, kind.file) if f"~ {name}" not in each.text]
            yield from (
                each for each in found if kind.name in (*each.scope, *each.words) and each.role not in _ON_DEVICE
            )
        if is_laid_out:
            yield self._fields(kind)

    def _in_order(self, kind: Definition) -> Definition:
        """The fields of a class, as one definition."""
        members = [each for each in self.code.definitions(kind.file) if each.scope == (*kind.scope, kind.name)]
        tokens = tuple(token for each in members if each.role is Role.VALUE for token in each.tokens)
        return replace(kind, role=Role.VALUE, tokens=tokens)


def _returns(function: Definition, name: str) -> bool:
    pattern = rf"return (?:[^;]*\) )?[^;(]*\b{re.escape(name)}\b(?! <<<)[^;(]*;"
    return function.role is Role.FUNCTION and bool(re.search(pattern, function.text))


def _body(definition: Definition) -> str:
    """With the type written out where a function returns a list in braces."""
    if definition.role is Role.TYPE:
        return ""
    if definition.role is not Role.FUNCTION:
        return definition.text
    signature, _, body = definition.text.partition("{")
    returned = signature.partition(f" {definition.name} (")[0]
    return body.replace("return {", f"return {returned} {{")


def _is_idle(used: Definition, user: Definition) -> bool:
    """Whether an edit of what is used cannot alter what the user launches."""
    if used.role is Role.ENUMERATOR:  # its value does not matter to a comparison
        return used.name not in re.sub(r"(?:case|[=!]=) (?:\w+ :: )*\w+", "", user.text).split()
    if used.role is Role.FUNCTION and user.role is Role.VALUE and not used.has_launch:  # in a table of operations
        return "{" in user.tokens and not re.search(rf"{re.escape(used.name)} [(<]", user.text)
    return used.role in _ON_DEVICE or bool(_FOR_OTHER_VENDORS.search(used.text)) or _only_reports(used)


def _only_reports(function: Definition) -> bool:
    """Whether it prints an error or ends the program, and can hand nothing back."""
    if function.role is Role.MACRO:
        return "__FILE__" in function.words and not _ACTS.search(function.text)
    if function.role is not Role.FUNCTION or function.scope or function.words.isdisjoint(_REPORTS):
        return False
    returned, _, rest = function.text.partition(f" {function.name} (")
    parameters, _, body = rest.partition("{")
    writable = [each for each in parameters.split(",") if re.search(r"[*&]", each) and "const" not in each]
    is_contained = function.locals.issuperset(_ASSIGNED.findall(body)) and not _ACTS.search(body)
    return returned.endswith("void") and not writable and is_contained


def _with_cases_of(dispatcher: Definition, launchers: Collection[str]) -> Definition:
    """Without the cases of a switch that lead to other operations."""
    kept: list[str] = []
    case: list[str] = []
    for token in dispatcher.tokens:
        (case if case or token == "case" else kept).append(token)
        if token == ";" and case and split(case, {";", "{", "}", ":"})[-1][0] in ("break", "return"):
            is_whole = case.count("{") - case.count("}") in (0, 1) and "if" not in case
            if not is_whole or any(name in launchers for name in case):
                kept += case
            case = []
    return replace(dispatcher, tokens=(*(token for token in kept + case if token != "}"), "}"))


def _with_rows_of(table: Definition, launchers: Collection[str]) -> Definition:
    """Without the rows that hold other operations. The rest keep their positions."""
    body = " ".join(table.tokens).partition("{")[2].rpartition("}")[0]
    rows = [row.split() for row in outlines.split(body.replace("->", "."))]
    kept = [(f"#{at}", *row) for at, row in enumerate(rows) if any(name in launchers for name in row)]
    return replace(table, tokens=sum(kept, ())) if kept else table


def _launching_statements(main: Definition, kernels: Collection[str]) -> Definition:
    """A program does much else. What counts is its launches, and what gives values to the names in them."""
    statements = split(main.tokens, {";", "{", "}"})
    launches = [each for each in statements if any(name in kernels for name in each)]
    launches += [each for each in statements if replace(main, tokens=each).has_launch and "<<<" not in each]
    return _cut_down(main, statements, launches)


def _setting_statements(function: Definition, variables: Collection[str]) -> Definition:
    """Those that assign to a variable or take its address, with the conditions of the blocks round them."""
    names = "|".join(variables)
    writes = re.compile(rf"(?:[(,=] &|\+ \+|- -|> >) (?:\w+ :: )*(?:{names})\b|\b(?:{names}) (?:\+ \+|- -)")
    statements: list[Tokens] = []
    found: list[Tokens] = []
    blocks: list[list[Tokens]] = []  # for each that is open, its head and those of the branches before it
    closed: list[Tokens] = []
    statement: Tokens = ()
    for token in function.tokens:
        is_list = token == "{" and statement[-1:] == ("=",)
        is_open = statement.count("(") > statement.count(")") or statement.count("{") > statement.count("}")
        if token not in (";", "{", "}") or is_list or is_open:
            statement += (token,)
            continue
        heads = [*closed, statement] if statement[:1] == ("else",) else [statement]
        if blocks:  # which leaves out the signature
            statements.append(statement)
            text = " ".join(statement)
            if writes.search(text) or any(name in variables for name in _ASSIGNED.findall(f"{text} ")):
                found += [*heads, *(head for block in blocks[1:] for head in block)]
        if token == "{":
            blocks.append(heads)
        closed = blocks.pop() if token == "}" and blocks else heads
        statement = ()
    return _cut_down(function, statements, found)


def _cut_down(function: Definition, statements: list[Tokens], wanted: list[Tokens]) -> Definition:
    """The function with only the wanted statements, and those that give values to the names in them."""

    def giving_values(statement: Tokens) -> Iterator[Tokens]:
        for other in statements:
            triples = zip(other, other[1:], (*other[2:], ";"), strict=False)
            given = {name for before, name, after in triples if declares(before, name, after)}
            is_launch = "<<<" in other
            if (
                other[:1] != ("for",)
                and not is_launch
                and given.union(_ASSIGNED.findall(" ".join(other))) & set(statement)
            ):
                yield other

    kept = closure(filter(None, wanted), giving_values)
    return replace(function, tokens=tuple(token for each in statements if each in kept for token in (*each, ";")))
