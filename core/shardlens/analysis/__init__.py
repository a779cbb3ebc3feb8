"""Passes that measure or search a dataset."""
