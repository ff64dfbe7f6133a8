"""Models that need no pretrained encoder."""
