"""A small torch extension, which docs/tutorial.md takes to a gated pull request. It knows nothing of the harness."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="fastnorm",
    ext_modules=[
        CUDAExtension(
            "fastnorm",
            ["csrc/bindings.cpp", "csrc/rmsnorm.cu"],
            extra_compile_args={"nvcc": ["-O3", "--use_fast_math"]},
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)
