"""A changed launcher that no suite runs leaves the gate without an answer, and harmless edits of host code do not."""

from dataclasses import replace
from pathlib import Path

import pytest
from gate_support import Scenarios
from support import commit

from harness import gpus
from harness.gating.examine import Policy
from harness.gating.gate import gate_suites
from harness.gating.reach.headers import may_reach_kernels
from harness.gating.reach.sides import Sides
from harness.gating.reach.unrun import has_host_changes, launcher_gaps, unrun_launchers
from harness.options import Listener, Options
from harness.settings import load_settings
from harness.suite.cells import expand
from harness.suite.find import load_suites
from harness.suite.load import load_suite

LAUNCH = "scale<float><<<ceil_div(n, BLOCK), BLOCK>>>(n, x);"
LAUNCHER = f"void launch(int n, float* x) {{\n    {LAUNCH}\n    check(cudaGetLastError());\n}}\n"
STEP = 'launch: {kernel: "scale<float>", grid: 1, block: 64, args: [n, x]}'
PROJECT = {
    "include/common.h": """\
#ifndef COMMON_H
#define COMMON_H
#ifdef SMALL
#define WARPS 2
#else
#define WARPS 4
#endif
constexpr int BLOCK = 32 * WARPS;
const int n = 7;
enum Mode { FAST, EXACT };
struct Tile { float values[8]; };
struct Context { int device; int warps = 4; int size() const; void log() { puts("context"); } };
inline int ceil_div(int a, int b) { return (a + b - 1) / b; }
inline void check(cudaError_t error) { if (error) { printf("failed"); exit(1); } }
inline int unrelated() { return 1; }
int blocks_for(int count);
#endif
""",
    "src/common.cpp": """\
#include "common.h"
int blocks_for(int count) { return count / 64; }
int Context::size() const { return 32 * warps; }
""",
    "src/scale.cu": f"""\
#include "common.h"
template <typename T> __global__ void scale(int n, T* x) {{ x[threadIdx.x] *= 2; }}
__global__ void other(int n, float* x) {{ x[0] = 0; }}
{LAUNCHER}void launch_other(float* x) {{ other<<<1, 1>>>(1, x); }}
""",
    "suite.yaml": f"""\
source: src/scale.cu
include: include
reference: reference.py:twice
cases: {{check: {{n: [8, 64]}}}}
args: {{n: int32, x: {{dtype: float32, shape: n, role: inout}}}}
variants:
  plain: {{{STEP}}}
""",
    "reference.py": "def twice(x):\n    return 2 * x\n",
}
SOURCE, HEADER, APP = "src/scale.cu", "include/common.h", "app/run.cu"
INCLUDE = '#include "../src/scale.cu"\n'
HOST = ("suite.yaml", "", "  real: {host: {function: launch, args: [n, x]}}\n")
ONLY_HOST = ("suite.yaml", STEP, "host: {function: launch, args: [n, x]}")
RUN = ("suite.yaml", "", "  real: {host: [{function: run, args: []}]}\n")
WRAPPER = "void wrap(int n, float* x) { if (n > 99) launch(n, x); }"
WRAPPED = ("suite.yaml", "", f"  real: {{source: {APP}, host: [zero: x, {{function: wrap, args: [n, x]}}]}}\n")
GRID = (SOURCE, "ceil_div(n, BLOCK)", "ceil_div(n, BLOCK) + 1")
SECOND = (SOURCE, "", "void second(float* x) { scale<float><<<77, 1>>>(1, x); }\n")
RETUNED = (SOURCE, "77", "78")
UNBALANCED = (SOURCE, "", "#define OPEN {\nvoid odd() OPEN }\n")
MAIN = 'int main() {\n int size = 77; float* x; puts("a");\n scale<float><<<size, 1>>>(1, x);\n int rounds = 3;\n}\n'
TEMPLATE = "template <int B> void run() { scale<<<1, B>>>(1, p); }\n"
TUNED = "int rows;\nvoid run() { scale<<<rows, 1>>>(1, p); }\n"
SWITCH = """void second(float* x) { scale<float><<<1, 1>>>(1, x); }
void pick(int op, float* x) { switch (op) { case 1: launch(1, x); break; case 2: second(x); break; } }
"""


def added(code, file=SOURCE):
    """The base has this code, and the head has 78 for its 77."""
    return [(file, "", f"{code}\n")], [(file, "77", "78")]


def using(expression, *edits):
    return [(SOURCE, "BLOCK>>>", f"{expression}>>>"), (SOURCE, "float* x) {\n", "float* x, Context& c) {\n")], edits


# The edits of the base, those of the head, and the functions that are to blame.
CHANGES = {
    "grid": ([], [GRID], "launch"),
    "shared size": ([], [(SOURCE, "BLOCK>>>", "BLOCK, 16>>>")], "launch"),
    "template": ([], [(SOURCE, "scale<float><<<", "scale<half><<<")], "launch"),
    "argument": ([], [(SOURCE, ">>>(n, x)", ">>>(n - 1, x)")], "launch"),
    "another kernel": ([], [(SOURCE, "scale<float><<<", "other<<<")], "launch"),
    "another kernel, in the suite too": (
        [],
        [(SOURCE, "scale<float><<<", "other<<<"), ("suite.yaml", "scale<float>", "other")],
        "launch",
    ),
    "new launcher": ([], [SECOND], "second"),
    "a rival takes its name": ([SECOND], [(SOURCE, LAUNCHER, ""), (SOURCE, "second", "launch")], "launch"),
    "constant": ([], [(HEADER, "32 * WARPS", "64 * WARPS")], "launch"),
    "macro behind a constant": ([], [(HEADER, "WARPS 4", "WARPS 8")], "launch"),
    "condition of a macro": ([], [(HEADER, "#ifdef SMALL", "#ifndef SMALL")], "launch"),
    "overridden default": (
        [
            ("src/run.cuh", "", "#ifndef G\n#define G 1\n#endif\nvoid run() { scale<<<G, 1>>>(1, p); }"),
            (SOURCE, "", '#define G 77\n#include "run.cuh"\n'),
        ],
        [RETUNED],
        "run",
    ),
    "helper": ([], [(HEADER, "a + b - 1", "a")], "launch"),
    "another header": (
        [("include/big.h", "", PROJECT[HEADER].replace("32", "64"))],
        [(SOURCE, "common.h", "big.h")],
        "launch",
    ),
    "helper in another unit": (*using("blocks_for(n)", ("src/common.cpp", "64", "32")), "launch"),
    "method in another unit": (*using("c.size()", ("src/common.cpp", "32", "64")), "launch"),
    "field behind a method": (*using("c.size()", (HEADER, "warps = 4", "warps = 8")), "launch"),
    "size of a struct": (*using("BLOCK, sizeof(Tile)", (HEADER, "[8]", "[9]")), "launch"),
    "enumerator": (*using("EXACT", (HEADER, "FAST,", "FAST = 5,")), "launch"),
    "default argument": (
        [(SOURCE, "void launch(", "void launch(int n, float* x = 77);\nvoid launch(")],
        [RETUNED],
        "launch",
    ),
    "including file": (*added(INCLUDE + "void run(float* x) { scale<<<77, 1>>>(1, x); }", APP), "run"),
    "declaring file": (
        *added(
            "template <class T> __global__ void scale(int, T*);\n"
            "void run(void** a) { cudaLaunchKernel((void*)scale<float>, 77, 1, a); }",
            "app/run.cpp",
        ),
        "run",
    ),
    "included file": (
        [(SOURCE, "", '#include "run.inl"\n'), ("src/run.inl", "", "void run() { scale<<<BLOCK, 77>>>(1, p); }")],
        [("src/run.inl", "77", "78")],
        "run",
    ),
    "macro": (*added("#define GO(g) scale<float><<<g, 1>>>(1, x)\nvoid run(float* x) { GO(77); }"), "run"),
    "macro's body": (*added("#define GO(k) k<<<77, 1>>>(1, x)\nvoid run(float* x) { GO(scale); }"), "run"),
    "pasted name": (*added("#define GO(end) sc##end<<<1, 1>>>(77, x)\nvoid run(float* x) { GO(ale); }"), "run"),
    "made by a macro": (
        *added("#define MAKE(T) void run_##T(T* x) { scale<T><<<77, 1>>>(1, x); }\nMAKE(float)"),
        "MAKE(float)",
    ),
    "pointer": (*added("void run(float* x) { auto kernel = scale<float>; kernel<<<77, 1>>>(1, x); }"), "run"),
    "table": (
        *added("Kernel table[] = {scale<float>, other};\nvoid run(float* x) { table[0]<<<77, 1>>>(1, x); }"),
        "run",
    ),
    "returned": (
        *added("Kernel get() { return scale<float>; }\nvoid run(float* x) { get()<<<77, 1>>>(1, x); }"),
        "run",
    ),
    "stored": (
        *added("struct Op { Kernel k; Op() { k = scale<float>; } void run() { k<<<77, 1>>>(1, p); } };"),
        "Op::run",
    ),
    "extended": (*added("void run(float* x) { Config c = {77}; cudaLaunchKernelEx(&c, scale<float>, 1, x); }"), "run"),
    "cooperative": (
        *added("void run(void** a) { cudaLaunchCooperativeKernel((void*)scale<float>, 77, 1, a); }"),
        "run",
    ),
    "lambda": (
        *added('void run(Tensor t) { AT_DISPATCH(t.type(), "s", [&] { scale<scalar_t><<<77, 1>>>(1, p); }); }'),
        "run",
    ),
    "method": (*added("namespace a { class Op { public: void run() { scale<<<77, 1>>>(1, p); } }; }"), "a::Op::run"),
    "method of a template": (
        *added("template <class T> void Op<T>::run(T* x) { scale<T><<<77, 1>>>(1, x); }"),
        "Op::run",
    ),
    "specialisation": (*added("template <> void run<float>(float* x) { scale<<<77, 1>>>(1, x); }"), "run"),
    "operator": (*added("struct Op { void operator()(float* x) const { scale<<<77, 1>>>(1, x); } };"), "Op::operator"),
    "dispatcher": (*added("void pick(int n, float* x) { if (n < 77) launch_other(x); else launch(n, x); }"), "pick"),
    "dispatcher with a switch": (
        [(SOURCE, "", SWITCH)],
        [(SOURCE, "case 2: second(x)", "case 2: launch(2, x)")],
        "pick",
    ),
    "dispatcher of templates": (
        *added("template <int B> void run() { scale<<<1, B>>>(1, p); }\nvoid pick() { run<77>(); }"),
        "pick",
    ),
    "forwarder": (
        [(SOURCE, "", "void go(float* x) { launch(1, x); }")],
        [(SOURCE, "launch(1, x)", "launch_other(x)")],
        "go",
    ),
    "pointer to a launcher": (*added(f"{TEMPLATE}void (*entry)() = run<77>;"), "entry"),
    "table of launchers": (*added(f"{TEMPLATE}Row rows[] = {{{{1, unrelated}}, {{77, run<1>}}}};"), "rows"),
    "choice from a table": (
        *added(f"{TEMPLATE}Fn all[] = {{run<1>, run<2>}};\nvoid pick(int n) {{ all[n > 77](); }}"),
        "pick",
    ),
    "setter": (*added(f"{TUNED}void init() {{ rows = 77; }}"), "run"),
    "setter's condition": (
        *added(f"{TUNED}void init(int n) {{ if (n > 77) {{ puts(s); }} else {{ rows = 2; }} }}"),
        "run",
    ),
    "setter by address": (*added(f"{TUNED}void init() {{ int most = 77; ask(&rows, most); }}"), "run"),
    "setter in another file": (
        [(SOURCE, "", TUNED), (APP, "", "extern int rows;\nint main() { rows = 77; }")],
        [(APP, "77", "78")],
        "run",
    ),
    "host does not call the setter": (
        [(SOURCE, "", f"{TUNED}const int MOST = 77;\nvoid init() {{ rows = MOST; }}"), RUN],
        [RETUNED],
        "run",
    ),
    "setter of a member": (
        *added("struct Op { int rows; void init() { rows = 77; } void run() { scale<<<rows, 1>>>(1, p); } };"),
        "Op::run",
    ),
    "launch in main": (*added(MAIN), "main"),
    "no outline": ([UNBALANCED], [GRID], ""),
    "kernel named by a parameter": (
        [("suite.yaml", '{launch: {kernel: "scale', '{params: {k: scale}, launch: {kernel: "{k}')],
        [GRID],
        "launch",
    ),
    "kernel made by a macro": (
        [
            (SOURCE, "", "#define MAKE(s) __global__ void k_##s() {}\nMAKE(a)\nvoid run() { k_a<<<77, 1>>>(); }\n"),
            ("suite.yaml", "scale<float>", "k_a"),
        ],
        [RETUNED],
        "run",
    ),
    "second launcher beside host": ([ONLY_HOST, SECOND], [GRID, RETUNED], "second"),
    "host only mentions it": (
        [(APP, "", f"void launch(int n, float* x);\n{WRAPPER}"), WRAPPED],
        [GRID],
        "launch",
    ),
    "host is dropped": ([HOST], [GRID, ("suite.yaml", HOST[2], "")], "launch"),
    "host is a planted fault": (
        [("suite.yaml", "", HOST[2].replace("{host", "{expect: mismatch, host"))],
        [GRID],
        "launch",
    ),
}
HARMLESS = {
    "comments and layout": ([], [(SOURCE, "<<<ceil_div(n, BLOCK), ", " <<< ceil_div( n,BLOCK ), // why\n")]),
    "moved within the file": ([], [(SOURCE, LAUNCHER, ""), (SOURCE, "", f"static {LAUNCHER}")]),
    "moved to another file": ([], [(SOURCE, LAUNCHER, ""), (APP, "", INCLUDE + LAUNCHER)]),
    "renamed": ([], [(SOURCE, "void launch(", "void start(")]),
    "kernel renamed": ([], [(SOURCE, " scale", " times"), ("suite.yaml", "scale<", "times<")]),
    "deleted": ([SECOND], [(SOURCE, LAUNCHER, "")]),
    "overload deleted": ([(SOURCE, "launch_other", "launch")], [(SOURCE, LAUNCHER, "")]),
    "kernel": ([], [(SOURCE, "*= 2", "+= x[threadIdx.x]"), (HEADER, "return 1", "return 2")]),
    "launcher of another kernel": ([], [(SOURCE, "<<<1, 1>>>", "<<<2, 1>>>")]),
    "constant that a parameter hides": ([], [(HEADER, "n = 7", "n = 8")]),
    "error message": ([], [(HEADER, 'printf("failed")', 'fprintf(stderr, "%d", error)')]),
    "error macro": added("#define OK(e) report(e, __FILE__, 77)\nvoid run() { scale<<<1, 1>>>(1, p); OK(last()); }"),
    "unused members": using("c.size()", (HEADER, "int device;", "long device, id;"), (HEADER, '"context"', '"c"')),
    "enumerator in a comparison": using("(mode == EXACT ? 1 : 2)", (HEADER, "FAST,", "FAST, SLOW,")),
    "new enumerator": using("EXACT", (HEADER, "EXACT", "EXACT, SLOW")),
    "namesake in another file": added("__global__ void scale(int* x) {}\nvoid launch() { scale<<<77, 1>>>(p); }", APP),
    "namesake in a namespace": added("namespace v2 { __global__ void scale() {} void run() { scale<<<77, 1>>>(); } }"),
    "variable of that name": added("float half_of(float scale) { return scale / 77; }"),
    "field of that name": added("float get(Options o) { return o.scale * 77; }"),
    "attributes": added("void show() { cudaFuncGetAttributes(&a, scale<float>); print(77); }"),
    "caller": added("void step(float* x) { launch(77, x); launch_other(x); }"),
    "benchmark": added("void bench(float* x) { for (int i = 0; i < 77; i++) { if (i) launch(1, x); else puts(s); } }"),
    "main that picks": added("int main(int n) { if (n < 77) launch_other(p); else launch(n, p); }"),
    "rest of main": ([(SOURCE, "", MAIN)], [(SOURCE, '"a"', '"b"'), (SOURCE, "rounds = 3", "rounds = 4")]),
    "another row": added(f"{TEMPLATE}Row rows[] = {{{{77, unrelated}}, {{1, run<1>}}}};"),
    "rest of a setter": added(f"{TUNED}void init() {{ rows = 2; if (rows > 77) {{ print(77); }} }}"),
    "namesake of a variable": added(f"{TUNED}void init() {{ int rows = 77; }}"),
    "host calls the setter": (
        [(SOURCE, "", f"{TUNED}void init() {{ rows = 77; }}"), RUN],
        [RETUNED, ("suite.yaml", "[{function: run", "[{function: init, args: []}, {function: run")],
    ),
    "host runs what has a setter": (
        [(SOURCE, "", f"{TUNED}void init() {{ rows = 77; }}"), RUN],
        [(SOURCE, "rows;", "rows = 1;")],
    ),
    "host runs a constructor": (
        [
            (SOURCE, "", "struct Op { int rows; Op() { rows = 77; } void go() { scale<<<rows, 1>>>(1, p); } };\n"),
            (APP, "", INCLUDE + "void wrap(int n, float* x) { Op op; op.go(); }"),
            WRAPPED,
        ],
        [RETUNED],
    ),
    "setter in a test": (
        [(SOURCE, "", TUNED), ("tests/run.cu", "", INCLUDE + "void test() { rows = 77; }")],
        [("tests/run.cu", "77", "78")],
    ),
    "another operation": ([(SOURCE, "", SWITCH)], [(SOURCE, "case 2", "case 3: { unrelated(); } break; case 2")]),
    "exempt file": added(INCLUDE + "void run(float* x) { scale<<<77, 1>>>(1, x); }", "tests/run.cu"),
    "the base has no suite for it": (
        [("suite.yaml", "scale<float>", "other")],
        [GRID, ("suite.yaml", "other", "scale<float>")],
    ),
    "host": ([HOST], [GRID, (HEADER, "32 *", "64 *")]),
    "host is added": ([], [GRID, HOST]),
    "host runs its caller": (
        [
            (SOURCE, "", "template <int N> void all(int n, float* x) { launch(n, x); }\n"),
            ("suite.yaml", "", '  real: {params: {N: 1}, host: {function: "all<{N}>", args: [n, x]}}\n'),
        ],
        [GRID],
    ),
    "host includes its file": ([(APP, "", INCLUDE + WRAPPER), WRAPPED], [GRID]),
    "a wrapper is added": ([], [GRID, (APP, "", INCLUDE + WRAPPER), WRAPPED]),
    "host runs it as a method": (
        [
            (SOURCE, "", "struct Op { void apply() { scale<<<77, 1>>>(1, p); } };\n"),
            (APP, "", INCLUDE + "void wrap(int n, float* x) { Op op; op.apply(); }"),
            WRAPPED,
        ],
        [RETUNED],
    ),
    "host without an outline": ([UNBALANCED, HOST], [GRID]),
    "comment without an outline": ([UNBALANCED], [(SOURCE, "", "// why\n"), ("src/common.cpp", "64", "32")]),
}


def write(root, edits):
    files = dict(PROJECT)
    for file, old, new in edits:
        assert old in files.get(file, ""), (file, old)
        files[file] = files[file].replace(old, new) if old else files.get(file, "") + new
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return files


def sides_of(folder, before, after):
    old, new = write(folder / "base", before), write(folder / "head", [*before, *after])
    return Sides(folder / "base", folder / "head", new, [name for name in new if old.get(name) != new[name]])


def unrun(folder, before, after, launched=None):
    sides = sides_of(folder, before, after)
    cells = [list(expand(load_suite(folder / side / "suite.yaml"))) for side in ("base", "head")]
    traced = {cell.key: launched for cell in cells[1] if launched}
    found = unrun_launchers(sides, *cells, traced, lambda file: file.startswith("tests/"))
    return found if has_host_changes(sides) else []


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_launcher_is_found(tmp_path, name):
    before, after, function = CHANGES[name]
    assert [(each.function.full_name, bool(each.cells)) for each in unrun(tmp_path, before, after)] == [
        (function, True)
    ]


@pytest.mark.parametrize("name", HARMLESS)
def test_no_launcher_is_blamed(tmp_path, name):
    assert [each.function.full_name for each in unrun(tmp_path, *HARMLESS[name])] == []


def test_only_the_cells_of_that_kernel_are_concerned_though_another_has_its_name(tmp_path):
    twin = [(APP, "", PROJECT[SOURCE]), ("suite.yaml", "", f"  twin: {{source: {APP}, {STEP}}}\n")]
    (found,) = unrun(tmp_path, twin, [GRID])
    assert (found.function.file, {key.variant for key in found.cells}) == (SOURCE, {"plain"})


@pytest.mark.parametrize(("launched", "blamed"), [("other", ["launch"]), ("ops::scale<float>", [])])
def test_a_launcher_is_not_run_if_no_case_takes_its_branch(tmp_path, launched, blamed):
    found = unrun(tmp_path, [(APP, "", INCLUDE + WRAPPER), WRAPPED], [GRID], [launched])
    assert [each.function.name for each in found] == blamed


def test_an_edit_of_a_kernel_alone_needs_no_search(tmp_path):
    assert not has_host_changes(sides_of(tmp_path, [], [(SOURCE, "*= 2", "*= 3")]))


def test_the_message_names_the_cause_and_the_remedies(tmp_path, monkeypatch):
    found = unrun(tmp_path, [], [(HEADER, "WARPS 4", "WARPS 8")])
    monkeypatch.chdir(tmp_path / "head")
    assert list(launcher_gaps(found, Path.cwd())) == [
        "launch (src/scale.cu:4), which launches scale, has changed through WARPS (include/common.h:6), "
        "and no suite runs it.\nAdd a variant with  host: {function: launch, args: [...]} (see docs/launchers.md), "
        "or list a test's file under ungated.\nTo go ahead without that, give --accept-change or the line  "
        "Accept-Change: suite == 'suite' and variant == 'plain'"
    ]


@pytest.mark.parametrize("name", ["method", "operator"])
def test_a_method_is_sent_to_its_recipe(tmp_path, name):
    (gap,) = launcher_gaps(unrun(tmp_path, *CHANGES[name][:2]), tmp_path)
    assert '(see "A class\'s method" in docs/launchers.md)' in gap


@pytest.mark.parametrize(
    ("old", "new", "may_reach"),
    [
        ("return 1", "return 2", False),
        ("int device;", "long device;", False),
        ("int blocks_for", "#include <stdio.h>\n#define TWICE(a) 2 * a\nint twice();\nint blocks_for", False),
        ("WARPS 4", "WARPS 8", True),
        ("#ifdef SMALL", "#ifdef TINY", True),
        ("a + b - 1", "a", True),
        ("[8]", "[9]", True),
        ("FAST,", "FAST = 2,", True),
        ("enum Mode", "#pragma pack(1)\nenum Mode", True),
        ("enum Mode", "#define CUB_DISABLE_BF16_SUPPORT\nenum Mode", True),
        ("enum Mode", "using namespace fast;\nenum Mode", True),
        ("enum Mode", '#include "more.h"\nenum Mode', True),
        ("enum Mode", "#define OPEN {\nvoid odd() OPEN }\nenum Mode", True),
    ],
)
def test_only_some_edits_of_a_header_reach_the_kernels_that_include_it(tmp_path, old, new, may_reach):
    code = "__global__ void k(Tile t) {}\ntemplate <int M> void run() { k<<<M, 1>>>({}); }\nvoid go() { run<EXACT>(); }"
    sides = sides_of(
        tmp_path, [(SOURCE, "", f"{code}\nint main() {{ go(); return unrelated(); }}")], [(HEADER, old, new)]
    )
    assert may_reach_kernels(sides, HEADER, [SOURCE]) == may_reach


def test_the_gate_has_no_answer_until_the_change_is_accepted_or_a_call_reads_the_file(tmp_path, monkeypatch):
    def gate(accept=None, select=None):
        options = Options("cpu", select, targets=(gpus.table()["H100"],))
        paths, policy = [Path("suite.yaml")], Policy(accept_change=accept)
        return gate_suites(paths, load_suites(paths), "HEAD", options, policy, load_settings(tmp_path), Listener())

    monkeypatch.chdir(tmp_path)
    before = [SECOND, ("suite.yaml", "", f"  idle: {{{STEP.replace('scale<float>', 'other')}}}\n")]
    write(tmp_path, before)
    commit(tmp_path)
    write(tmp_path, [*before, RETUNED])
    run = gate()
    assert (run.exit_code, {cell.verdict for cell in run.cells}) == (3, {"identical"})
    assert [gap.partition(",")[0] for gap in run.gaps] == ["second (src/scale.cu:9)"]
    assert gate(accept=run.gaps[0].partition("Accept-Change: ")[2]).exit_code == 0
    assert (gate(accept="n == 8").exit_code, gate(select="idle").exit_code) == (3, 0)

    call = "def call(x):\n    open(__file__.replace('op.py', 'src/scale.cu')).read()\n    x *= 2\n"
    write(tmp_path, [*before, RETUNED, ("op.py", "", call), ("suite.yaml", "", "  op: {call: op.py:call}\n")])
    assert gate().gaps == ()
    write(tmp_path, [*before, RETUNED, ("harness.toml", "", 'ungated = ["src/"]\n')])
    assert gate().gaps == ()


def test_the_shares_of_a_fleet_find_the_same_gap(tmp_path):
    before = [("kernel.cu", "", "void launch(float* x) { twice<<<77, 1>>>(1, 1, x, x); }\n")]
    scenarios = Scenarios(tmp_path, {"tuned": (before, [("kernel.cu", "77", "78")])})
    run = scenarios.in_shares(["tuned"], 2)
    assert (run.exit_code, replace(run, gaps=()).exit_code, run.gaps) == (3, 0, scenarios.simulated.gaps)
