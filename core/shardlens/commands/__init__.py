"""A file for each command, with its options, its function and its result."""
