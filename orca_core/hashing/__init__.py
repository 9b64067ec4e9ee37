"""Content hashes of values, rows and tables. docs/hashing.md gives the encoding."""
