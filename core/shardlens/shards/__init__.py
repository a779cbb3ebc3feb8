"""Ids, their boundaries and their columns, whatever the layout."""
