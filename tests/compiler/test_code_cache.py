import os
import re
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from processes import run_python

import kdsl
from kdsl.compiler import code_cache, lanes, tiles
from kdsl.compiler.code_cache import CodeCache

PACKAGE = Path(kdsl.__file__).parent
TELL = "import logging, sys; logging.basicConfig(stream=sys.stdout); logging.getLogger('kdsl').setLevel(20)\n"
SMALL = TELL + "from kdsl.compiler.jit import jit; import small; print(jit(small.answer)())"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, and a module `small` that imports a constant as kdsl's own modules do."""
    (tmp_path / "kdsl_constants.py").write_text("ANSWER = 42")
    (tmp_path / "small.py").write_text("from kdsl_constants import ANSWER\ndef answer(): return ANSWER")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("KDSL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_is_shared_repaired_and_optional(folder):
    with ThreadPoolExecutor(2) as pool:
        assert "compiling" in "".join(pool.map(run_python, [SMALL] * 2))
    assert run_python(SMALL) == "42\n"
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"ELF", b"elf")[:-1])
    assert "compiling" in run_python(SMALL)
    assert run_python(SMALL) == "42\n"
    assert "compiling" in run_python(SMALL, KDSL_CACHE_DIR=str(entry / "below a file"))


def test_settings_and_versions_that_shape_code_are_in_the_key(folder):
    run_python(SMALL)
    assert "compiling" in run_python(SMALL, NUMBA_BOUNDSCHECK="1")
    assert "compiling" in run_python(SMALL, NUMBA_CPU_FEATURES="-fma")
    assert "compiling" in run_python("import numba, llvmlite; llvmlite.__version__ += '.1'\n" + SMALL)
    assert run_python(SMALL, NUMBA_NUM_THREADS="7") == "42\n"


def test_old_code_is_not_filed_under_a_source_that_changed_after_its_import(folder):
    upgrade = "import kdsl_constants as c; open(c.__file__, 'w').write('ANSWER = 43'); print(answer())"
    imported = "from kdsl.compiler.jit import jit; import small; answer = jit(small.answer)\n"
    assert run_python(imported + upgrade) == "42\n"
    assert run_python(SMALL).endswith("43\n")


def test_tiles_of_two_widths_share_a_cache(folder, monkeypatch):
    X, kernel = np.linspace(0, 3, 70)[:, None], kdsl.compile("rbf(1)")
    shape = kernel.bind(X).plan.shape()
    for row_bytes in (64, 256):
        monkeypatch.setattr(lanes, "ROW_BYTES", row_bytes)
        tile = tiles.tile_function.__wrapped__(shape, X.dtype)
        monkeypatch.setattr(kernel.bind(X), "_fused", {X.dtype: tile.address})
        np.testing.assert_allclose(kernel(X), np.exp(-((X - X.T) ** 2)))


def test_the_width_follows_the_processor_that_is_compiled_for():
    code = "from kdsl.compiler.lanes import ROW_BYTES; print(ROW_BYTES)"
    assert run_python(code, NUMBA_CPU_NAME="generic") == "64\n"
    assert run_python(code, NUMBA_CPU_FEATURES="+fma,+avx512f") == "256\n"


def test_past_the_limit_the_entries_unused_longest_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "MOST_BYTES", 3500)
    store, seen = CodeCache(code_cache.cache_folder), set()
    for age, variant in enumerate("abc"):
        store.write(variant, bytes(1000))
        (new,) = set(folder.iterdir()) - seen
        os.utime(new, (age, age))
        seen.add(new)
    (other := folder / "my-notes.bin").write_bytes(bytes(5000))
    os.utime(other, (0, 0))
    store.read("a")
    store.write("d", bytes(1000))
    assert [variant for variant in "abcd" if store.read(variant)] == ["a", "c", "d"]
    assert other.exists()


def test_code_without_a_source_is_not_kept(folder, monkeypatch):
    frozen = type(sys)("frozen")
    exec("def answer(): return 42", vars(frozen))
    monkeypatch.setitem(sys.modules, "frozen", frozen)
    (store := CodeCache(frozen.answer)).write("", b"code")
    assert store.read("") is None


def test_a_new_primitive_is_one_record_and_outdates_cached_code(tmp_path):
    kdsl.compile("rbf(1)")([[1]])
    copy = shutil.copytree(Path(kdsl.__file__).parent, tmp_path / "kdsl") / "language/primitives.py"
    record = 'Primitive("cosh", 1, lambda m, a: (m.exp(a) + m.exp(-a)) / 2),'
    copy.write_text(copy.read_text().replace('Primitive("abs"', f'{record} Primitive("abs"'))
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import kdsl\n"
        "kernel = kdsl.compile('param g = 0.5\\ncosh(g * dot(x, z))')\n"
        "print(*(part.item() for part in kernel([[2]], eval_gradient=True)))"
    )
    np.testing.assert_allclose(np.array(run_python(code).split(), float), [np.cosh(2), 2 * np.sinh(2)])


def test_kdsl_runs_from_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "kdsl.zip", "w") as archive:
        for name, root in {"kdsl": PACKAGE, "kdsl_grammar": Path(__file__).parents[2] / "grammar"}.items():
            for path in root.rglob("*.*"):
                if path.suffix != ".pyc":
                    archive.write(path, name / path.relative_to(root))
    code = (
        f"import sys; sys.path.insert(0, {archive.filename!r}); import kdsl, kdsl_grammar\n"
        "assert '.zip' in kdsl.__file__ and '.zip' in kdsl_grammar.__file__\n"
        "print(kdsl.compile('rbf(1)')([[0], [1]])[0, 1])"
    )
    assert float(run_python(code)) == pytest.approx(np.exp(-1))


def test_a_disabled_jit_is_named():
    code = "import kdsl\ntry: kdsl.compile('rbf(1)')([[0]])\nexcept kdsl.KdslError as error: print(error)"
    assert "NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1")


def test_one_module_holds_the_private_names_of_numba():
    private = re.compile(r"numba\.(core|np|cpython)|cgutils|\b_nrt\b|\._cache\b|context\.(make|get)_")
    found = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text(encoding="utf-8"))]
    assert found == ["internals.py"]
