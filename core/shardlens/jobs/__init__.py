"""Run a plan in parts, keep its state in files, and make its outputs appear whole."""
