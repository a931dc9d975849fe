"""Runs student code in workers, and judges what comes back. It knows no assignment by name."""
