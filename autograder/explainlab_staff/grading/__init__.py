"""Grades a class, and writes its gradebook and pages."""
