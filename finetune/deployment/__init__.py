"""Exporting a fine-tuned model as a bundle that runs without torch."""
