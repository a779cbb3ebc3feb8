"""The steps of `retokenize`: text, special ids, labels and rows."""
