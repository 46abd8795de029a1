"""The forms that users' rows come in: arrays, frames, tensors, categories and sequences."""
