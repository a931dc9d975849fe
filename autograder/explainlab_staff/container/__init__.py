"""Grading in a container, for a machine that cannot confine a worker itself."""
