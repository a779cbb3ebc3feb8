"""`select`: take notes on the documents, decide which stay, and write those, perhaps by way of a shuffle."""
