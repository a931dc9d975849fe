"""Text data: users' own files, downloads, generated corpora, vocabularies and batches."""


class DataError(ValueError):
    """A file or a download that cannot be used. The message names the cause."""
