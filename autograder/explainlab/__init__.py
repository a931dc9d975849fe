"""A hands-on course in explaining neural NLP models. docs/api.md lists the public names."""

from explainlab.library import load

__all__ = ["load"]
