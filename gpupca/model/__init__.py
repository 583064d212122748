"""The result of a fit: finishing, scoring, the report, storage and migrations."""
