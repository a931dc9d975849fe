"""Lets a lesson run at a reduced size, for slow machines and for tests."""

import os
from typing import TypeVar

T = TypeVar("T")


def sized(full: T, quick: T) -> T:
    """`full`, or `quick` when the environment variable EXPLAINLAB_QUICK is 1."""
    return quick if os.environ.get("EXPLAINLAB_QUICK") == "1" else full
