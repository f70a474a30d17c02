"""Feed damaged inputs to kdsl's parsers: every outcome must be a result or a KdslError.

    python tests/fuzz.py libsvm record --inputs 100000 --seed 0

A run from the command line caps memory and the CPU time of each input, and checks compiled code's array
bounds. To add a parser, add a row to TARGETS.
"""

import argparse
import json
import os
import random
import re
import signal
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

if __name__ == "__main__":
    scratch = tempfile.TemporaryDirectory()
    os.environ |= {"NUMBA_BOUNDSCHECK": "1", "KDSL_CACHE_DIR": scratch.name}

import numpy as np
import pandas as pd

import kdsl
from kdsl.io.data import parse_data
from kdsl.io.dataset import Request
from kdsl.io.formats import delimited
from kdsl.io.layouts import layout_from, layout_record
from kdsl.io.records import get, parse_record, record_bytes
from kdsl.io.schema import Schema
from kdsl.language.errors import KdslError, KdslWarning
from kdsl.language.program import read_program
from kdsl.model.model import model_from
from kdsl.table.reading import as_table

CPU_SECONDS = 2
MEMORY_BYTES = 3 << 30
TOKENS = (
    *(bytes([byte]) for byte in b"\0\t\n\r #%\"',.;:?{}\\+-01e\xff"),
    *b"nan inf 1e999 1e308 1e-999 2147483648 99999999999999999999 qid: 0: 1:1".split(),
    *b"\xef\xbb\xbf \xff\xfe \xc2\xb2".split(),
)
JSON_VALUES = (
    None,
    True,
    -1,
    0,
    1,
    2**31,
    2**70,
    0.5,
    float("nan"),
    float("inf"),
    "",
    "label",
    "|O",
    [],
    [-1],
    {},
)


def mutate_bytes(rng: random.Random, seed: bytes, tokens: Sequence[bytes] = TOKENS) -> bytes:
    content = bytearray(seed)
    for _ in range(rng.choice((1, 1, 2, 3, 8))):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice((0, 0, 1, 1, 2, 8, len(content)))
        other = rng.randrange(len(content) + 1)
        piece = rng.choice(
            (rng.choice(tokens), rng.choice(tokens), rng.randbytes(1), content[other:][:20], b"")
        )
        content[start:end] = piece * rng.choice((1,) * 20 + (2, 30, 3000))
    return bytes(content)


def mutate_archive(rng: random.Random, seed: bytes, main: str = "record.json") -> bytes:
    """Mostly change a member and zip it again, since checksums stop damaged bytes at the door."""
    if rng.random() < 0.3:
        return mutate_bytes(rng, seed)
    with zipfile.ZipFile(BytesIO(seed)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*members, *[main] * len(members)])
    if name.endswith(".json") and rng.random() < 0.8:
        members[name] = json.dumps(_mutate_json(rng, json.loads(members[name]))).encode()
    elif members[name] and rng.random() < 0.7:
        at = rng.randrange(len(members[name]))
        members[name] = members[name][:at] + rng.choice((b"\xff", b"\x7f", b"\0")) + members[name][at + 1 :]
    else:
        members[name] = mutate_bytes(rng, members[name])
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w", rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, archive.compression)
    return packed.getvalue()


def _mutate_json(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return (
            value + rng.choice((-1, 1))
            if type(value) is int and rng.random() < 0.5
            else rng.choice(JSON_VALUES)
        )
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key, chance = rng.choice(keys), rng.random()
    if chance < 0.05:
        del value[key]
    else:
        value[key] = value[rng.choice(keys)] if chance < 0.1 else _mutate_json(rng, value[key])
    return value


class Target(NamedTuple):
    seeds: Callable[[], Sequence[bytes]]  # valid inputs
    run: Callable[[bytes], object]
    mutate: Callable[[random.Random, bytes], bytes] = mutate_bytes


LIBSVM = (
    b"+1 1:0.5 3:-2e3\n-1 2:1 4:.25\n1.0 4:1 1:7\n",
    b"# note\r\ncat qid:1 0:1\t5:0.12345678901234567 # why\r\n\r\ndog\r\n",
    b"2.5 1:1e-320 2147483648:1\n-0.75 7:123456789012345678901234\n3 2:1",
)
TABLES = (
    b'id,size,"colour",label\n1,1.5,red,yes\n2,?,"dark, blue",no\n3,2.5,red,no\n4,-3,NA,yes\n',
    b"Title;;\n\nx;w;y\n1,5;a;2\n1.234,5;b;3,25\n7;a;4\n",
    b'day,at,ok,code,y\n2024-01-31,1/31/24 2:05 PM,TRUE,"NA",1.5\n2024-02-01,2/1/24,false,b,2\n,,,,3\n',
    b"1.5  2 a\n2.5  3 b\n0.5\t4 a\n",
)
ARFF = (
    b"% c\n@relation r\n@attribute 'a b' numeric\n@attribute c {x,'y, z'}\n@attribute class {1,2}\n"
    b"@data\n1.5,x,1\n?,'y, z',2 % c\n{0 2, 2 2}\n",
    b"@relation r\n@attribute d date 'dd/MM/yyyy HH:mm'\n@attribute c {'?' 'a\\tb'}\n@attribute y real\n"
    b"@inputs d, c\n@outputs y\n@data\n'01/02/2024 10:00'\t'?'\t1 {5}\n?,'a\\tb',0.5\n",
)


def checked(data):
    values = data.table.values.data if data.table.is_sparse else data.table.values
    assert not np.isinf(values).any()
    assert data.y is None or len(data.y) == len(data.table)
    assert as_table(data.X).shape == data.table.shape
    return data.describe()


def data_target(seeds, suffix):
    @cache
    def training():
        return parse_data(seeds[0], suffix, Request()).schema

    def run(content):
        is_later = len(content) % 3 == 0 and content not in seeds
        data = parse_data(content, suffix, Request(schema=training() if is_later else None))
        assert Schema.from_record(data.schema.to_record()) == data.schema
        return checked(data)

    return Target(lambda: seeds, run)


def run_blocks(content):
    """What can be read cell by cell is read alike by blocks."""
    plain = parse_data(content, "", Request())
    with patch.object(delimited, "LARGE", 0):
        data = parse_data(content, "", Request())
    assert data.table.is_sparse or np.array_equal(data.table.values, plain.table.values, equal_nan=True)
    assert (data.schema, data.describe()) == (plain.schema, plain.describe())


def saved_as(method):
    file = BytesIO()
    getattr(pd.read_csv(BytesIO(TABLES[2]), parse_dates=["day"]), method)(file, index=False)
    return file.getvalue()


def run_binary(content):
    return checked(parse_data(content, "", Request()))


@cache
def record_samples():
    samples = []
    for content in (TABLES[0], LIBSVM[2]):
        data = parse_data(content, "", Request())
        record = {"schema": data.schema.to_record(), "layout": layout_record(data.table.layout)}
        samples.append(record_bytes("model", record))
    return samples


def run_record(content):
    record = parse_record(BytesIO(content), "model")
    schema, layout = Schema.from_record(get(record, "schema", dict)), layout_from(get(record, "layout", dict))
    data = parse_data(TABLES[0] if schema.columns else LIBSVM[2], "", Request(schema=schema))
    return as_table(data.table, layout), data.describe()


KERNELS = (
    'columns a, b, "c d"\nparam g = 0.5 in [0.001, 100]\nlet u = (x[0:2] - [5, 2]) / [9, 5]\n'
    "def bump(w=2) = exp(-sqdist(x, z) / w^2)\nrbf(g) on u * equal() on x.a + bump() on [x.b, x['c d']]",
    "normalize(poly(2, gamma=0.5)) + anova(2) * matern(1.5) - swap(x[-1]) # note",
    "where(x[0] <= z[1], interp(dist(x, z), [0, 1], [1, 0]), prod([x - z, 1][::2]))**2",
    'param w = [1, 2]\nrbf(1) on (weights * rank(x)) + linear() on (w * [missing(x.a), x.b == "u"])\n'
    '@weights\nx.a | 2\n@rank\nx.a | gap 1, marked true, knots [0], shares [0]\nx.b | levels ["1", ""]\n'
    "x.c | levels []\n@columns\nx.a\nx.b\nx.c",
    "sum(min(x, z)) * chi2() on abs(project(x, [1, 2, 3], x)) + esym([x * z, dot(x, z)], 3) / width(x)",
)
TOKEN = re.compile(r"\w+|\s+|.")
WORDS = sorted(
    {*TOKEN.findall(" ".join(KERNELS)), "0", "1e308", "99999999999", "\\", "é", "\0", "\u2028", "require"}
)


def mutate_kernel(rng, seed):
    if rng.random() < 0.2:
        return mutate_bytes(rng, seed)
    tokens = TOKEN.findall(seed.decode())
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(tokens))
        alike = [
            word
            for word in WORDS
            if (word.isalpha(), word.isdigit()) == (tokens[at].isalpha(), tokens[at].isdigit())
        ]
        if rng.random() < 0.8:
            tokens[at] = rng.choice(alike or WORDS)
        else:
            tokens[at:at] = rng.choice(
                ([rng.choice(WORDS)], tokens[at : at + rng.randrange(9)] * rng.choice((1, 30)))
            )
    return "".join(tokens).encode()


def run_kernel(content):
    program = kdsl.parse(content.decode(errors="replace"))
    assert read_program(str(program)) == program
    assert np.isfinite(kdsl.compile(program)(np.arange(6.0).reshape(2, 3))).all()


@cache
def model_samples():
    rows = np.random.default_rng(0).normal(size=(12, 2))
    table = pd.DataFrame({"a": rows[:, 0], "b": ["u", "v", "w"] * 4})
    boosted = kdsl.EvolvedKernelClassifier("infoboost", settings={"rounds": 2, "generations": 1})
    models = [
        kdsl.EvolvedKernelClassifier("rbf", class_weight="balanced").fit(table, list("ppqqrr") * 2),
        boosted.fit(rows, rows[:, 0] > 0),
        kdsl.EvolvedKernelRegressor("rbf").fit(rows, rows[:, 0]),
    ]
    return [record_bytes("model", model.model_.to_record()) for model in models]


def run_model(content):
    model = model_from(parse_record(BytesIO(content), "model"))
    return model.predict(np.ones((3, 2))), model.remarks()


TARGETS = {
    "kernel": Target(lambda: [text.encode() for text in KERNELS], run_kernel, mutate_kernel),
    "model": Target(model_samples, run_model, mutate_archive),
    "libsvm": data_target(LIBSVM, ".libsvm"),
    "table": data_target(TABLES, ""),
    "arff": data_target(ARFF, ".arff"),
    "blocks": Target(lambda: TABLES, run_blocks),
    "parquet": Target(lambda: [saved_as("to_parquet")], run_binary),
    "xlsx": Target(
        lambda: [saved_as("to_excel")], run_binary, partial(mutate_archive, main="xl/worksheets/sheet1.xml")
    ),
    "record": Target(record_samples, run_record, mutate_archive),
}


class TooSlow(BaseException):
    pass


@contextmanager
def time_cap():
    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def fuzz(name, inputs, seed=0, cap=nullcontext):
    """Counts of the outcomes, and the shortest input for each kind of failure."""
    target, rng = TARGETS[name], random.Random(seed)
    seeds, outcomes, findings = target.seeds(), Counter(), {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", KdslWarning)
        for content in seeds:
            target.run(content)
        for _ in range(inputs):
            content = target.mutate(rng, rng.choice(seeds))
            try:
                with cap():
                    target.run(content)
                outcomes["result"] += 1
            except KdslError:
                outcomes["refused"] += 1
            except (Exception, TooSlow) as error:
                outcomes["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                frame = next((each for each in reversed(frames) if "/kdsl/" in each.filename), frames[-1])
                kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                findings[kind] = min(findings.get(kind, content), content, key=len)
    return outcomes, findings


def main():
    import resource

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="+", choices=list(TARGETS))
    parser.add_argument("--inputs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options, failed = parser.parse_args(), False
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for name in options.targets:
        outcomes, findings = fuzz(name, options.inputs, options.seed, time_cap)
        print(name, dict(outcomes), flush=True)
        for kind, content in findings.items():
            print(f"  {kind}: {content!r:.400}", flush=True)
        failed |= bool(findings)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
