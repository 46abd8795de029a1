"""A study's results as files: a page to read, JSON to process and the test predictions."""
