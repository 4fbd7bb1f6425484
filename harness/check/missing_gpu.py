"""Whether an exception of the user's Python means only that there is no GPU.

No library has one type for that, so this goes by where the exception was raised and by what it says. A wrong guess
turns a failure into a skip or a skip into a failure, and never into a pass.
"""

import re
import traceback

_GPU_PACKAGES = re.compile(
    r"(?:cupy|cupyx|cupy_backends|cuda|pycuda|pynvml|cudf|cutlass|tensorrt|torch\.cuda|numba\.cuda)(?:\.|$)"
)
# "Torch not compiled with CUDA", "cudaErrorNoDevice", "libcuda.so.1", "assert x.is_cuda", but not "/home/cuda/x.npy".
_GPU_WORDS = re.compile(
    r"(?<![\w/-])(?:cuda|(?:gpus?|nvidia|accelerator)\b)"
    r"|\bis_cuda\b|\blib(?:cu|nv|nccl)[\w-]*\.so|from the 'CPU' backend|\b0 active drivers",
    re.I,
)
# What a build of torch without CUDA lacks, or gives as None.
_TORCH_WITH_CUDA = re.compile(r"\btorch\.(?:version\.cuda|accelerator|_C\b.*cuda)", re.I)
# Their text quotes a name of the user's, which may hold any word.
_SLIPS = (NameError, AttributeError, LookupError, SyntaxError, ModuleNotFoundError, FileNotFoundError)


def needs_gpu(error: BaseException) -> bool:
    """An exception that was raised while handling such a one counts too."""
    return any(map(_concerns_gpu, causes(error)))


def causes(error: BaseException) -> list[BaseException]:
    """From the error itself to the first that was raised."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain


def _concerns_gpu(error: BaseException) -> bool:
    stack = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    # Of the stack only the package that raised it counts, since a GPU library's decorator may wrap any function.
    modules = [name for name in stack if name.partition(".")[0] == stack[-1].partition(".")[0]]
    modules.append(type(error).__module__)
    if isinstance(error, ImportError) and error.name:
        if error.name.partition(".")[0] == "triton":  # which, once it is imported, runs a call with no GPU
            return True
        modules.append(error.name)
    if any(map(_GPU_PACKAGES.match, modules)):
        return True
    line = (stack and traceback.extract_tb(error.__traceback__)[-1].line) or ""
    if _TORCH_WITH_CUDA.search(line):
        return True
    text = f"{error} {line}" if isinstance(error, AssertionError) else str(error)
    return not isinstance(error, _SLIPS) and _GPU_WORDS.search(text) is not None
