"""Types, schemas, tables, datagrams and files: the values that every layer shares."""
