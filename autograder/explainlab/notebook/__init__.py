"""The course inside Jupyter: formatted checks, reloading, and saving a cell into its module."""
