"""Plain state to one file and back. It knows no classes; docs/saving.md describes the format."""
