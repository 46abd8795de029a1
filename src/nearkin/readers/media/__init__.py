"""Pictures and documents as numbers: decoded `images`, their `descriptors`, and `embeddings`."""
