import errno
import json
import os
import zipfile
from io import BytesIO

import numpy as np
import pytest

from kdsl.io import records
from kdsl.io.files import atomic_write, ensure_writable
from kdsl.io.records import get_array, get_float, get_int, get_list, parse_record, read_record, write_record
from kdsl.language.errors import KdslError

RECORD = {
    "text": "é\n",
    "state": 2**100,
    "loss": float("inf"),
    "parts": [{"weights": np.arange(6.0).reshape(2, 3).T}, np.zeros((0, 3), np.int32), np.array(True), None],
}


@pytest.fixture
def path(tmp_path):
    write_record(tmp_path / "model.kdsl", "model", RECORD)
    return tmp_path / "model.kdsl"


def zipped(record, header=None, **members):
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("kdsl.json", json.dumps(header or {"kind": "model", "format": 1}))
        archive.writestr("record.json", record if isinstance(record, str) else json.dumps(record))
        for name, content in members.items():
            archive.writestr(name, content)
    return BytesIO(packed.getvalue())


def test_round_trip(path):
    record = read_record(path, "model")
    np.testing.assert_equal(record, RECORD)
    assert record["parts"][1].dtype == np.int32
    assert record["parts"][0]["weights"].flags.writeable


def test_format_one_as_documented():
    record = {"a": {"$array": 0, "dtype": "<i2", "shape": [2]}}
    assert parse_record(zipped(record, **{"arrays/0": b"\1\0\0\1"}), "model")["a"].tolist() == [1, 256]


def test_a_cut_or_changed_file_never_reads_as_something_else(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        with pytest.raises(KdslError):
            parse_record(BytesIO(whole[:at]), "model")
        try:
            record = parse_record(BytesIO(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]), "model")
        except KdslError:
            continue
        np.testing.assert_equal(record, RECORD)


def test_other_kinds_and_newer_formats_are_refused_by_name(path, monkeypatch):
    with pytest.raises(KdslError, match=r"model\.kdsl: .*not a checkpoint file"):
        read_record(path, "checkpoint")
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT", 99)
        write_record(path, "model", RECORD)
    with pytest.raises(KdslError, match=r"model\.kdsl: .*newer format 99"):
        read_record(path, "model")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (BytesIO(b"1 1:1\n"), "not a kdsl model"),
        (zipped({}, padding=bytes(10**6)), "would unpack"),
        (zipped("[" * 20_000), "damaged"),
        (zipped({"a": {"$array": 0, "dtype": "|O", "shape": [1]}}, **{"arrays/0": bytes(8)}), "not numeric"),
        (
            zipped({"a": {"$array": 0, "dtype": "<f8", "shape": [10**12]}}, **{"arrays/0": bytes(8)}),
            "damaged",
        ),
    ],
)
def test_refusals(file, message):
    with pytest.raises(KdslError, match=message):
        parse_record(file, "model")


@pytest.mark.parametrize(
    ("read", "good", "bad"),
    [
        (lambda record: get_int(record, "a", 0, 3), 3, [4, -1, 1.0, True, None]),
        (lambda record: get_float(record, "a", low=0), 2, [-0.5, np.nan, np.inf, "1", 10**400]),
        (lambda record: get_list(record, "a", str, 1), ["x"], [[], [1], "x"]),
        (
            lambda record: get_array(record, "a", float, (None,), high=2),
            np.array([2.0]),
            [np.array([3.0]), np.array([np.nan]), np.array([1]), np.ones((1, 1)), [1.0]],
        ),
    ],
)
def test_accessors(read, good, bad):
    assert read({"a": good}) == good
    for record in [{}, None, *({"a": value} for value in bad)]:
        with pytest.raises(KdslError, match="`a`"):
            read(record)


def test_a_full_disk_leaves_the_earlier_file_whole(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(KdslError, match=r"cannot write .*model\.kdsl: No space left"):
        write_record(path, "model", {"other": 1})
    np.testing.assert_equal(read_record(path, "model"), RECORD)
    assert list(path.parent.iterdir()) == [path]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_links_and_permissions_survive(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_ensure_writable(path):
    ensure_writable(path.parent / "new" / "folder" / "out")
    assert list(path.parent.iterdir()) == [path]
    for bad, message in ((path.parent, "is a folder"), (path / "out", "is a file")):
        with pytest.raises(KdslError, match=message):
            ensure_writable(bad)
