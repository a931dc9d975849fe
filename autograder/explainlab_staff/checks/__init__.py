"""Hidden checks: `test_<assignment>.py`. They never reach the student edition."""
