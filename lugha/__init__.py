"""From raw text in a low-resource language to a small, scored encoder."""
