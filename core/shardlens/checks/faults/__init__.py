"""A file for each family of diagnoses of the ids and their files."""
