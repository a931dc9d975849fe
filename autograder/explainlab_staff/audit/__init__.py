"""Measures the grader: known mistakes, correct variants, seeds and mutants."""
