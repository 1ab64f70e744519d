"""No state of the disk fails a kernel, or hands it the wrong code."""

import importlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba.core import config

from lapeig_gpu.backends.cuda.kernel_cache import import_cupy
from lapeig_gpu.backends.numba import compiler, kernel_cache

KERNEL = """
from lapeig_gpu.backends.numba.compiler import kernel
from tiny_helper import step

@kernel(grain=1)
def advance(start, stop, values):
    for i in range(start, stop):
        values[i] = step(values[i])
"""
HELPER = """
from lapeig_gpu.backends.numba.compiler import inline

@inline
def step(value):
    return value + {}
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A folder with one tiny kernel, beside an empty home."""
    folder = tmp_path / "package"
    folder.mkdir()
    (folder / "tiny_kernel.py").write_text(KERNEL)
    (folder / "tiny_helper.py").write_text(HELPER.format(1))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(compiler, "KERNELS", {})
    monkeypatch.setattr(kernel_cache, "user_cache_dir", lambda *_, **__: tmp_path / "home" / "numba")
    return folder


def load():
    """The kernel as a new process would find it."""
    kernel_cache._digest_of_sources.cache_clear()
    for name in ("tiny_helper", "tiny_kernel"):
        sys.modules.pop(name, None)
        importlib.import_module(name)
    return compiler.KERNELS["advance"].function


def run(dtype=np.float64, function=None):
    """What the kernel makes of 1, and whether it had to be compiled."""
    function, values = function or load(), np.ones(1, dtype)
    function(0, 1, values)
    return values[0], bool(function.stats.cache_misses)


def stored(folder):
    return sorted(path for path in folder.rglob("advance-*"))


def test_an_edited_helper_replaces_the_cached_kernel(package):
    assert [run(), run()] == [(2, True), (2, False)]
    (package / "tiny_helper.py").write_text(HELPER.format(5))
    assert [run(), run()] == [(6, True), (6, False)]
    assert len(stored(package)) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:-100], lambda old: old[:999] + b"junk" + old[1003:]]
)
def test_a_damaged_file_is_replaced(package, damage):
    run()
    (file,) = stored(package)
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, True), (2, False)]


def test_one_signature_never_gets_the_code_of_another(package):
    run(np.float64), run(np.int32)
    first, second = stored(package)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0]), first.write_bytes(contents[1])
    assert [run(np.float64), run(np.int32)] == [(2, True), (2, True)]


def test_folders_that_cannot_be_written(package):
    # A file in the folder's place stops even root, whom permissions do not.
    (package / "__pycache__").touch()
    (home := package.parent / "home").touch()
    assert [run(), run()] == [(2, True), (2, True)]
    home.unlink()
    assert [run(), run()] == [(2, True), (2, False)]
    assert stored(home)


def test_numbas_variable_chooses_the_only_folder(package, monkeypatch):
    run()
    monkeypatch.setattr(config, "CACHE_DIR", str(package.parent / "chosen"))
    assert [run(), run()] == [(2, True), (2, False)]
    assert stored(package.parent / "chosen")


def run_in_a_process(package, dtype, prelude=""):
    script = (
        f"{prelude}\nimport numpy, tiny_kernel\nfrom lapeig_gpu.backends.numba.compiler import KERNELS\n"
        f"KERNELS['advance'].function(0, 1, values := numpy.ones(1, '{dtype}'))\nassert values[0] == 2"
    )
    variables = {"PYTHONPATH": str(package), "NUMBA_CACHE_DIR": str(package.parent / "chosen")}
    command = [sys.executable, "-B", "-c", script]
    subprocess.run(command, env=os.environ | variables, cwd=Path(__file__).parents[1], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_no_partial_file(package):
    run_in_a_process(package, "f8", "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))")
    assert (package.parent / "chosen").exists() and not stored(package.parent)


def test_processes_fill_one_cache_at_once(package, monkeypatch):
    dtypes = ["f8", "i4", "f8"]
    with ThreadPoolExecutor(len(dtypes)) as pool:
        list(pool.map(lambda dtype: run_in_a_process(package, dtype), dtypes))
    monkeypatch.setattr(config, "CACHE_DIR", str(package.parent / "chosen"))
    assert [run("f8"), run("i4")] == [(2, False), (2, False)]


# What CuPy does with the disk, on import and for each kernel.
CUPY = """
import os, pathlib, tempfile, types

folder = pathlib.Path(os.environ["CUPY_CACHE_DIR"])
folder.mkdir(parents=True, exist_ok=True)
disk = types.SimpleNamespace(
    load=lambda name: (folder / name).read_bytes() if (folder / name).exists() else None,
    save=lambda name, cubin, source: (folder / name).write_bytes(cubin),
)
compiler = types.SimpleNamespace(_kernel_cache_backend=disk)
compiler._set_kernel_cache_backend = lambda backend: setattr(compiler, "_kernel_cache_backend", backend)
cuda = types.SimpleNamespace(compiler=compiler)

def build(name):
    if os.environ["CUPY_CACHE_IN_MEMORY"] == "1":
        return "in memory"
    if compiler._kernel_cache_backend.load(name):
        return "loaded"
    tempfile.TemporaryDirectory().cleanup()
    compiler._kernel_cache_backend.save(name, b"code", "source")
    return "compiled"
"""


@pytest.fixture
def cupy_folder(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(CUPY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", None)  # to have the real entry restored
    del sys.modules["cupy"]
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    return tmp_path / "kernels"


def test_cupy_uses_its_cache_and_survives_its_failures(cupy_folder):
    cupy = import_cupy()
    (cupy_folder / "blocked").mkdir()
    assert [cupy.build(name) for name in ("a", "a", "blocked")] == ["compiled", "loaded", "compiled"]


def test_cupy_without_a_cache_folder(cupy_folder):
    cupy_folder.touch()
    assert import_cupy().build("a") == "in memory"


def test_cupy_without_temporary_files(cupy_folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(cupy_folder / "missing"))
    assert import_cupy().build("a") == "in memory"
