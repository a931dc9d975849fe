"""`explainlab totals`: a row for each student over the whole term."""
