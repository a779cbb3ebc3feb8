"""What samples settle before the scan: how the ids are stored, who wrote them, and where they lie."""
