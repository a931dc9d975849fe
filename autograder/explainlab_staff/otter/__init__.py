"""Grading through Otter and Gradescope. docs/otter.md describes the route."""
