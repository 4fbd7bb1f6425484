"""The exceptions by which a call's kernel is refused. On any device they get the reason that a `launch` would."""

import linecache
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from harness import gpus
from harness.check.missing_gpu import causes
from harness.errors import shown
from harness.results import CellError, Reason

_MAX_LOG_LINES = 24


def kernel_error(error: BaseException, where: str, file: Path) -> CellError | None:
    """None if it is an exception of the wrapper's own. `where` is the last line of `file` that it passed."""
    chain = causes(error)
    for each in chain:
        if isinstance(each, CellError):
            return CellError(each.reason, each.message)
        if _is(each, "triton.runtime.errors", "OutOfResources"):
            return _beyond_limit(each, where)
        if _is(each, "triton.compiler.errors", "CompilationError"):
            return CellError(Reason.COMPILE_ERROR, _tritons_complaint(causes(each), where, file))
        if _is_of_tritons_compiler(each) or _is(each, "cupy.cuda.compiler", "CompileException"):
            log = "\n".join(str(each).strip().splitlines()[:_MAX_LOG_LINES])
            return CellError(Reason.COMPILE_ERROR, f"{where}: the kernel does not compile.\n{log}")
    return None


def _is(error: BaseException, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(error, getattr(sys.modules[module], name))


def _is_of_tritons_compiler(error: BaseException) -> bool:
    """Its later stages raise all sorts. A full disk is not the kernel's fault."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    passed = {(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames}
    return ("triton.compiler.compiler", "compile") in passed and not isinstance(error, OSError | MemoryError)


def _beyond_limit(error: Any, where: str) -> CellError:
    is_shared = error.name == "shared memory"
    fits_another = is_shared and error.required <= max(gpu.shared_per_block for gpu in gpus.table().values())
    needs = f"{error.required} bytes of shared memory" if is_shared else f"{error.required} of its {error.name}"
    return CellError(
        Reason.UNSUPPORTED if fits_another else Reason.LAUNCH_LIMIT,
        f"{where}: the kernel needs {needs}; this GPU allows {error.limit}. Use a smaller block, or fewer stages.",
    )


def _tritons_complaint(chain: list[Any], where: str, file: Path) -> str:
    """Triton counts lines from the start of a function, and raises again for each function that called it."""
    located = [each for each in chain if getattr(each, "src", None) and hasattr(each.node, "lineno")]
    complaint = getattr(chain[-1], "error_message", None) or repr(chain[-1])
    text = "".join(linecache.getlines(str(file)))
    for each in reversed(located):
        if found := re.search("[ \t]*".join(map(re.escape, each.src.splitlines(keepends=True))), text):
            where = f"{shown(file)}:{text.count(chr(10), 0, found.start()) + each.node.lineno}"
            break
    code = f"\n  {located[-1].src.splitlines()[located[-1].node.lineno - 1].strip()}" if located else ""
    return f"{where}: the kernel does not compile: {complaint[:600]}{code}"
