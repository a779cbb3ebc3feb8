"""How two datasets are related: by their rows, by their documents' ids, or by their text."""
