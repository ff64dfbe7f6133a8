"""Lemmas as edit rules, which generalize to unseen words. The rules are a stored format.

A rule has five tab-separated fields: `lower` or `keep` for the casing, the old and the new prefix, and the old and the
new suffix.
"""

import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache

IDENTITY_RULE = "keep\t\t\t\t"


@lru_cache(1 << 16)
def derive_lemma_rule(form: str, lemma: str) -> str:
    """The rule keeps the longest common substring."""
    casing = "lower" if lemma == lemma.lower() else "keep"
    form, lemma = _prepare_form(form, casing), unicodedata.normalize("NFC", lemma)
    start, lemma_start, size = SequenceMatcher(None, form, lemma, autojunk=False).find_longest_match()
    return "\t".join([casing, form[:start], lemma[:lemma_start], form[start + size :], lemma[lemma_start + size :]])


@lru_cache(1 << 16)
def apply_lemma_rule(form: str, rule: str) -> str:
    """The lemma, or an empty string if `form` lacks the rule's prefix or suffix."""
    casing, old_prefix, new_prefix, old_suffix, new_suffix = rule.split("\t")
    form = _prepare_form(form, casing)
    if not (form.startswith(old_prefix) and form.endswith(old_suffix, len(old_prefix))):
        return ""
    return new_prefix + form[len(old_prefix) : len(form) - len(old_suffix)] + new_suffix


def _prepare_form(form: str, casing: str) -> str:
    return unicodedata.normalize("NFC", form.lower() if casing == "lower" else form)
