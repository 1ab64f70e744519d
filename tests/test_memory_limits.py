"""Free memory on the CPU, under the limits of cgroups."""

import pytest

from lapeig_gpu.backends.numpy import memory


@pytest.mark.parametrize(
    ("membership", "limits", "free"),
    [
        ("0::/\n", {".": "5000"}, 4900),
        (
            "1:name=x:/\n0::/slurm/job/step\n",
            {"slurm": "9000", "slurm/job": "3000", "slurm/job/step": "max"},
            2900,
        ),
        ("0::/outside/the/container\n", {".": "5000"}, 4900),
    ],
    ids=["container", "slurm", "host's path"],
)
def test_the_tightest_limit_above_the_process_counts(tmp_path, monkeypatch, membership, limits, free):
    for group, limit in limits.items():
        (tmp_path / group).mkdir(exist_ok=True)
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.stat").write_text("anon 100\nfile 700\n")
    (tmp_path / "own").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    assert memory.available_bytes() == free
