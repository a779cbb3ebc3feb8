"""The shards of a PATH: finding them, their conventions, their documents, and passes over them."""
