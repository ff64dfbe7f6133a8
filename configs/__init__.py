"""Presets and the quickstart sample, installed as `lugha.presets`."""
