"""Public checks: `test_<assignment>.py`, and the builders that they share with hidden checks."""
