"""What shows that sequences lie where the index says, and so what a repair may keep."""
