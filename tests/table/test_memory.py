import numpy as np
import pytest

import kdsl
from kdsl.table import memory

MIB = 2**20
ONE = ("memory.limit_in_bytes", "memory.usage_in_bytes", "cache 9\ntotal_inactive_file")
TWO = ("memory.max", "memory.current", "anon 9\ninactive_file")


@pytest.fixture
def group(tmp_path, monkeypatch):
    """Makes a control group of which 150 MiB are in use, 50 of them by cached files."""
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)

    def make(own, name, files, limit):
        (tmp_path / "own").write_text(own)
        (folder := tmp_path / name).mkdir(parents=True, exist_ok=True)
        (folder / files[0]).write_text(f"{limit}\n")
        (folder / files[1]).write_text(f"{150 * MIB}\n")
        (folder / "memory.stat").write_text(f"{files[2]} {50 * MIB}\n")

    return make


@pytest.mark.parametrize(
    ("own", "limited", "files"),
    [
        ("0::/\n", "", TWO),
        ("0::/batch/job\n", "batch/job", TWO),
        ("0::/batch/job\n", "batch", TWO),
        ("5:cpu:/a\n4:memory:/batch/job\n0::/\n", "memory/batch/job", ONE),
        ("4:memory:/docker/abc\n", "memory", ONE),
    ],
)
def test_a_limit_on_any_group_above_the_process_counts(group, own, limited, files):
    group(own, "batch/job", TWO, "max")
    group(own, limited, files, 200 * MIB)
    assert memory.free_memory() == 100 * MIB
    with pytest.raises(kdsl.KdslError, match=r"needs 0\.2 GiB of memory, and 0\.1 GiB is free"):
        kdsl.compile("rbf(1)")(np.zeros((5000, 1)))


def test_without_a_limit_the_host_counts(group, monkeypatch):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: type("Host", (), {"available": 7000 * MIB}))
    assert memory.free_memory() == 7000 * MIB
    group("4:memory:/\n", "memory", ONE, 2**63 - 4096)
    assert memory.free_memory() == 7000 * MIB
