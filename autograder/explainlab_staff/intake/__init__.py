"""Reads what a class handed in. Nothing is unpacked to disk, imported or run."""
