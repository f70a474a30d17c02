import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from problems import rings, write_libsvm

QUICK = "--method", "gp", "--max-evaluations", "20", "--json"


@pytest.fixture
def start(run):
    """Starts a command that waits for its rows on standard input, and returns once it has its folder."""
    processes = []

    def start(*words, folder):
        command = [sys.executable, "-m", "kdsl", *words]
        processes.append(process := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        while not any(Path(folder).glob(".*.lock")):
            assert process.poll() is None
            time.sleep(0.02)
        return process

    write_libsvm("rings", *rings(40))
    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_runs_that_overlap_take_a_folder_each(run, start):
    first = start("evolve", "-", *QUICK, "--seed", "1", folder="kdsl-out")
    second = json.loads(run("evolve", "rings", *QUICK, "--seed", 2).out)
    first = json.loads(first.communicate(Path("rings").read_bytes())[0])
    assert (first["files"][0], second["files"][0]) == ("kdsl-out/best.kernel", "kdsl-out-2/best.kernel")
    for folder, seed in (("kdsl-out", 1), ("kdsl-out-2", 2)):
        assert f"seed {seed}" in Path(folder, "best.kernel").read_text()
        assert not any(Path(folder).glob(".*"))


def test_a_folder_taken_at_the_last_moment_is_passed_over(run, start, monkeypatch):
    start("evolve", "-", folder="kdsl-out")
    exists = Path.exists
    monkeypatch.setattr(Path, "exists", lambda path: path != Path("kdsl-out") and exists(path))
    assert json.loads(run("evolve", "rings", *QUICK).out)["files"][0] == "kdsl-out-2/best.kernel"


def test_a_second_writer_is_refused_until_the_first_is_killed(run, start):
    first = start("evolve", "-", "-o", "out", folder="out")
    Path("link").symlink_to("out")
    for words in (["-o", "out"], ["-o", "out", "--force"], ["-o", "link", "--resume"]):
        assert "another kdsl is writing" in run("evolve", "rings", *QUICK, *words, code=1).err
    for command in ("fit", "gram"):
        assert "another kdsl" in run(command, "rbf(1)", "rings", "-o", "out/model.kdsl", code=1).err
    first.kill()
    first.wait()
    run("evolve", "rings", *QUICK, "-o", "out", "--resume")
    assert len([*Path("out").iterdir()]) == 4


@pytest.mark.parametrize("words", [["evolve"], ["fit", "rbf(1)"], ["gram", "rbf(1)"], ["plot", "rbf(1)"]])
def test_bad_input_leaves_the_folders_as_they_were(run, words):
    Path("mine").mkdir()
    assert "absent" in run(*words, "absent", "-o", "mine/new/deep/out.png", code=1).err
    assert list(Path().rglob("*")) == [Path("mine")]


def test_a_file_system_without_locks_is_still_written(run, monkeypatch):
    def refuse(*args):
        raise OSError(37, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    run("gram", "rbf(1)", write_libsvm("rings", *rings(10)), "-o", "out/k")
    assert list(Path("out").iterdir()) == [Path("out/k")]
