"""The examples in this folder. Run this file to write them again."""

from pathlib import Path

import kernelgen as kg

CORRELATION = {"operation": "corr", "shape": (9000, 9000), "dtype": "float32"}
# File name: the arguments of kg.plan, and the Strassen levels if they are not the planner's.
EXAMPLES = {
    "corr_cascadelake.c": (CORRELATION | {"profile": "cascadelake"}, 0),
    "corr_zen3_strassen_winograd.c": (CORRELATION | {"profile": "zen3"}, 2),
    "corr_zen4_mixed.c": (CORRELATION | {"profile": "zen4", "precision": "mixed"}, 0),
    "corr_haswell_genotypes.c": (
        CORRELATION | {"profile": "haswell", "dtype": "int8", "spread": 2},
        0,
    ),
    "corr_neoverse_n1.c": (CORRELATION | {"profile": "neoverse-n1"}, 0),
    "cov_generic_small.c": ({"operation": "cov", "shape": (32, 200), "profile": "generic"}, None),
    "matmul_cascadelake.c": ({"operation": "matmul", "profile": "cascadelake"}, None),
    "matmul_zen2_complex128.c": (
        {"operation": "matmul", "dtype": "complex128", "profile": "zen2"},
        None,
    ),
    "matmul_zen3_thin.c": (
        {"operation": "matmul", "shape": (32, 32, 200000), "profile": "zen3"},
        None,
    ),
    "matmul_zen3_vector.c": (
        {"operation": "matmul", "shape": (4000, 1, 4000), "profile": "zen3"},
        None,
    ),
    "syrk_apple_m1_float32.c": (
        {"operation": "syrk", "dtype": "float32", "profile": "apple-m1"},
        None,
    ),
    "matmul_sm_90_float16.cu": (
        {"operation": "matmul", "dtype": "float16", "profile": "sm_90"},
        None,
    ),
    "corr_sm_90.cu": (CORRELATION | {"profile": "sm_90"}, None),
}


def source(name):
    arguments, strassen = EXAMPLES[name]
    with kg.config(memory="8GiB", strassen=strassen):
        return kg.plan(**arguments).source


if __name__ == "__main__":
    for name in EXAMPLES:
        Path(__file__).with_name(name).write_text(source(name))
