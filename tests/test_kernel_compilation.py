"""What NVRTC makes of the kernels: that they compile, their instructions, and their registers."""

import re
from typing import NamedTuple

import pytest

from lapeig_gpu.backends.cuda.sources import KERNEL_FOLDER, declarations, source_of

FILES = sorted(path.name for path in KERNEL_FOLDER.glob("*.cu"))
USUAL, DOUBLE_POINTS = {"HELD": 4}, {"REAL": "double"}
WIDEST = {"REAL": "double", "VALUE": "double", "STORED": 0, "ONE_RADIUS": 0, "DIM": 8}

# On sm_90, for float32 vectors and either kind of points. Any other kernel may take 64. A multiprocessor
# has room for 32 warps of 64 registers, 20 of 96, 16 of 128, 12 of 168 and 8 of 255.
MOST_REGISTERS = {
    **dict.fromkeys(["apply_shorts", "chart_neighbors", "coarsen_tiles", "count_edges", "mask_tiles"], 96),
    **dict.fromkeys(
        ["probe_clusters", "prolong_and_smooth", "split_keys", "sum_columns", "sum_tile_rows"], 96
    ),
    **dict.fromkeys(["apply_digits", "apply_tiles"], 128),
    **dict.fromkeys(["apply_gaussian", "project_subspace"], 168),  # `projection_slabs` counts on 12 warps
    "filter_pairs": 255,
}
MOST_STACK = (
    96  # bytes. The compiler spills a few words by choice, but more is an array that left the registers
)


class Compiled(NamedTuple):
    code: bytes
    resources: dict  # each kernel's registers, and its bytes of stack with the spills


def compile_with_nvrtc(source, architecture, macros, target="CUBIN"):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    options = [f"-arch={architecture}", "--std=c++17", "-ftz=true", "--ptxas-options=-v"]
    options += [f"-D{name}={value}" for name, value in macros.items()]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])

    def read(part):
        text = b" " * getattr(nvrtc, f"nvrtcGet{part}Size")(program)[1]
        getattr(nvrtc, f"nvrtcGet{part}")(program, text)
        return text

    log = read("ProgramLog").decode()
    # Warning 177 is about a function of a header that this file does not call.
    assert not re.search(r"error|warning #(?!177)", log), log
    found = re.findall(r"properties for (\w+)\n.*?(\d+) bytes stack frame.*\n.*Used (\d+) registers", log)
    return Compiled(read(target), {name: (int(registers), int(stack)) for name, stack, registers in found})


def over_budget(resources):
    return {
        name: (registers, stack)
        for name, (registers, stack) in resources.items()
        if registers > MOST_REGISTERS.get(name, 64) or stack > MOST_STACK
    }


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles_within_its_budget(file, architecture):
    usual, widest = (
        compile_with_nvrtc(source_of(file), architecture, each).resources for each in (USUAL, WIDEST)
    )
    assert set(usual) == set(widest) == {each.name for each in declarations().values() if each.file == file}
    assert max(stack for _, stack in (*usual.values(), *widest.values())) <= MOST_STACK
    if architecture == "sm_90":
        assert not over_budget(usual)
        assert not over_budget(compile_with_nvrtc(source_of(file), architecture, DOUBLE_POINTS).resources)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "kernel"),
    [
        ("subspace.cu", "#pragma unroll 2\n", "#pragma unroll\n", "project_subspace"),
        (
            "digit_product.cu",
            "#pragma unroll\n  for (int half",
            "#pragma unroll 1\n  for (int half",
            "apply_digits",
        ),
    ],
    ids=["registers", "spills"],
)
def test_the_budget_finds_a_seeded_fault(file, right, wrong, kernel):
    assert kernel in over_budget(
        compile_with_nvrtc(source_of(file).replace(right, wrong), "sm_90", {}).resources
    )


@pytest.mark.parametrize("file", FILES)
def test_no_floating_point_atomics_and_no_fused_distances(file):
    code = compile_with_nvrtc(source_of(file), "compute_90", {}, "PTX").code.decode()
    assert not re.search(r"\b(atom|red)\.\S*f(32|64)", code)
    for entry in code.split(".entry ")[1:]:
        if entry.startswith(("list_tiles", "mask_tiles", "fill_tile_rows", "count_edges", "nearest_centers")):
            assert "mul.rn.ftz.f32" in entry and not re.search(r"fma\.\S*f32", entry)
