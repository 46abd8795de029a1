"""Results as files: a study's page, its JSON, and tables. `study` runs one from Python."""
