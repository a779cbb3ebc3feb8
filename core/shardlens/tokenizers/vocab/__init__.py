"""Vocabulary files: diagnose, repair and train them."""
