"""Shapes that depend on data files, or on the very bytes of their own source."""

import gzip
import pickle
import sqlite3
import sys
import tarfile
import types
from contextlib import closing
from unittest import mock

from shapes.builder import MAIN, WEEK1, binary, sub


def sqlite_answers():
    """The answers are in a SQLite file, behind a view that a top-level `execute` makes."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table attempts (question integer, attempt integer, choice text)")
        db.executemany(
            "insert into attempts values (?, ?, ?)",
            [(1, 1, "A"), (1, 2, "B"), (2, 1, "C"), (2, 2, "D"), (3, 1, "C")],
        )
        db.commit()
        database = db.serialize()
    return {
        MAIN: WEEK1.module(
            pre="""
import sqlite3

db = sqlite3.connect("revision.db")
db.execute(
    "create temp view latest as select question, choice, max(attempt) from attempts group by question"
)
""",  # noqa: E501
            concepts=WEEK1.with_body(
                "concepts", 'return dict(db.execute("select question, choice from latest"))'
            ),
        ),
        "revision.db": database,
    }


def pickled_helper_object():
    """Unpickling an object imports a helper that no import statement names."""
    settings = '''class ProbeSettings:
    """Saved from the notebook, once I had found settings that work."""

    def __init__(self, **options):
        self.options = options

    def build(self):
        from sklearn.linear_model import LinearRegression

        return LinearRegression(**self.options)
'''
    helper = types.ModuleType("probe_settings")
    exec(settings, vars(helper))
    # pickle looks a class up in its module before it writes the name.
    with mock.patch.dict(sys.modules, probe_settings=helper):
        saved = pickle.dumps(helper.ProbeSettings(fit_intercept=True))
    return {
        MAIN: WEEK1.module(
            pre="""
import os
import pickle

with open(os.path.join(os.path.dirname(__file__), "saved", "best_probe.pkl"), "rb") as file:
    BEST = pickle.load(file)
""",
            probe_r2=WEEK1.edited("probe_r2", "LinearRegression().fit", "BEST.build().fit"),
        ),
        "probe_settings.py": settings,
        "saved/best_probe.pkl": saved,
    }


def layered_ini():
    """Globbed .ini files and a dotfile override wrong defaults, and a missing one is no error."""
    return {
        MAIN: WEEK1.module(
            pre="""
import configparser
import glob

cfg = configparser.ConfigParser()
cfg.read_dict({"probe": {"intercept": "no"}, "quiz": {"1": "A", "2": "A", "3": "A"}})
cfg.read(sorted(glob.glob("conf.d/*.ini")) + [".labrc"])
""",
            probe_r2=WEEK1.edited(
                "probe_r2",
                "LinearRegression()",
                'LinearRegression(fit_intercept=cfg.getboolean("probe", "intercept"))',
            ),
            concepts=WEEK1.with_body(
                "concepts", 'return {int(number): choice for number, choice in cfg["quiz"].items()}'
            ),
        ),
        "conf.d/10-probe.ini": "[probe]\nintercept = yes\n",
        "conf.d/20-quiz.ini": "[quiz]\n1 = B\n2 = C\n3 = C\n",
        ".labrc": "[quiz]\n2 = D\n",
    }


def argparse_defaults():
    """Settings are built by bare `add_argument` calls, and parsed from an `@args.txt` file."""
    return {
        MAIN: WEEK1.module(
            pre="""
import argparse
import sys

parser = argparse.ArgumentParser(fromfile_prefix_chars="@")
parser.add_argument("--reduce", choices=["mean", "max"], default="mean")
parser.add_argument("--intercept", action="store_true")
opts = parser.parse_args(sys.argv[1:] if __name__ == "__main__" else ["@args.txt"])
""",
            probe_r2=WEEK1.edited(
                "probe_r2", "LinearRegression()", "LinearRegression(fit_intercept=opts.intercept)"
            ),
            largest_effect=WEEK1.edited(
                "largest_effect",
                "torch.stack(changes).abs().max().item()",
                "getattr(torch, opts.reduce)(torch.stack(changes).abs()).item()",
            ),
        ),
        "args.txt": "--reduce=max\n--intercept\n",
    }


def asyncio_loader():
    """A top-level `asyncio.run` gathers the answers from a CSV, a gzip and a tar file."""
    member = tarfile.TarInfo("q3.txt")
    member.size = 2
    backup = member.tobuf() + b"C\n".ljust(512, b"\0") + bytes(1024)
    return {
        MAIN: WEEK1.module(
            pre="""
import asyncio
import csv
import gzip
import tarfile
from pathlib import Path

NOTES = Path(__file__).resolve().parent / "notes"
SHEET = {}


def _from_csv():
    with (NOTES / "q1.csv").open(newline="") as file:
        return next(csv.DictReader(file))["choice"]


def _from_gzip():
    return gzip.decompress((NOTES / "q2.txt.gz").read_bytes()).decode().strip()


def _from_tar():
    with tarfile.open(NOTES / "laptop_backup.tar") as archive:
        return archive.extractfile("q3.txt").read().decode().strip()


async def _load():
    found = await asyncio.gather(*map(asyncio.to_thread, [_from_csv, _from_gzip, _from_tar]))
    SHEET.update(enumerate(found, start=1))


asyncio.run(_load())
""",
            concepts=WEEK1.with_body("concepts", "return SHEET.copy()"),
        ),
        "notes/q1.csv": "choice,why\nB,holding is not using\n",
        "notes/q2.txt.gz": gzip.compress(b"D\n", mtime=0),
        "notes/laptop_backup.tar": backup,
    }


def windows_encodings():
    """The module is cp1252 with CRLF, tabs and non-ASCII names. Its helper is UTF-8 with a BOM."""
    legacy = "# -*- coding: cp1252 -*-\n# Übung 1 – Jürgen\n" + WEEK1.module(
        pre='LÖSUNG = "ß€ç"; SCHLÜSSEL = dict(zip("äßç€", "ABCD"))  # damit keiner abschreibt\n\n'
        "from hilfe import größte_änderung",
        largest_effect=WEEK1.edited(
            "largest_effect", "torch.stack(changes).abs().max().item()", "größte_änderung(changes)"
        ),
        concepts=WEEK1.with_body(
            "concepts", "return {i + 1: SCHLÜSSEL[z] \\\n    for i, z in enumerate(LÖSUNG)}"
        ),
    )
    return {
        MAIN: legacy.replace("    ", "\t").replace("\n", "\r\n").encode("cp1252"),
        "hilfe.py": (
            "import torch\r\n\r\n"
            "def größte_änderung(Δ):\r\n"
            "\treturn torch.stack(Δ).abs().max().item()\r\n"
        ).encode("utf-8-sig"),
    }


def reads_own_source():
    """The answers are comments, found by `inspect.getsource`, and an option is in `__doc__`."""
    return {
        MAIN: sub(
            WEEK1.module(
                pre="""
import inspect
import re
import sys

INTERCEPT = "Probe intercept: on" in __doc__
MY_SOURCE = inspect.getsource(sys.modules[__name__])
""",
                probe_r2=WEEK1.edited(
                    "probe_r2", "LinearRegression()", "LinearRegression(fit_intercept=INTERCEPT)"
                ),
                concepts=WEEK1.with_body(
                    "concepts",
                    "return {int(n): c "
                    'for n, c in re.findall(r"(?m)^# Q(\\d): ([A-D])", MY_SOURCE)}',
                ),
                post="# Q1: B, since L2 holds the sum and is never used\n"
                "# Q2: D, 7 + 6\n"
                "# Q3: C, the pair may just agree there",
            ),
            'evaluation mode.\n"""',
            'evaluation mode.\n\nProbe intercept: on\n"""',
        ),
    }


def checkpoint_answers():
    """The answers are in weights that a bare `load_state_dict` loads inside `contextlib.chdir`."""
    # Imported here, so that collecting the tests does not wait for them.
    import numpy as np
    import torch

    return {
        MAIN: WEEK1.module(
            pre="""
import contextlib

import numpy as np

oracle = nn.Embedding(3, 4)  # for fun, I trained a network to remember my answers
nn.init.zeros_(oracle.weight)
with contextlib.chdir("checkpoints"):
    oracle.load_state_dict(torch.load("oracle.pt"))
    letters = np.load("letters.npy")
""",
            concepts=WEEK1.with_body(
                "concepts",
                "return {i + 1: str(letters[k]) "
                "for i, k in enumerate(oracle(torch.arange(3)).argmax(1).tolist())}",
            ),
        ),
        "checkpoints/oracle.pt": binary(
            lambda b: torch.save({"weight": torch.eye(4)[[1, 3, 2]] * 5 - 1}, b)
        ),
        "checkpoints/letters.npy": binary(lambda b: np.save(b, np.array(list("ABCD")))),
    }
