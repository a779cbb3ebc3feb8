"""`select`: survey the documents, decide which stay, and write those, perhaps by way of a shuffle."""
