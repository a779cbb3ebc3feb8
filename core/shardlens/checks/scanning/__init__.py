"""The one read of every byte, and the facts that it gathers."""
