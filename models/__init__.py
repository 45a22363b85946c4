"""The model manifest, the project's own trained weights, and their training scripts."""
