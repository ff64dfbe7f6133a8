"""Dependency parsing, with UPOS tags, morphological features and lemmas. Start at task_type.py."""
