"""Adding whole words to a tokenizer without changing how any other word is split, also after reloading."""

import json
from collections.abc import Sequence
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, normalizers

from lugha_core.errors import UserError
from lugha_core.tokenization.backend import get_backend_tokenizer

WORD_START = "▁"
FIRST_ADDED_ID_KEY = "first_added_word_id"


def get_word_start_marker(backend: Tokenizer) -> str:
    """The prefix of word-initial tokens."""
    model_type = type(backend.model).__name__
    if model_type not in ("WordPiece", "Unigram"):
        raise UserError(f"this needs a WordPiece or Unigram vocabulary, such as mBERT's or XLM-R's, not {model_type}")
    return WORD_START if model_type == "Unigram" else ""


def can_add_entries(backend: Tokenizer) -> bool:
    """Whether the next token ids are free in a WordPiece model's own vocabulary."""
    return type(backend.model).__name__ == "WordPiece" and backend.get_vocab_size(False) == backend.get_vocab_size()


def add_whole_word_tokens(backend: Tokenizer, words: Sequence[str], as_entries: bool = False) -> Tokenizer:
    """A copy in which `words` have the next ids. `as_entries` lets WordPiece also match them inside longer words."""
    config, marker, vocab_size = json.loads(backend.to_str()), get_word_start_marker(backend), backend.get_vocab_size()
    if as_entries:
        if not can_add_entries(backend):
            raise UserError("as_entries needs a WordPiece vocabulary without added words")
        config["model"]["vocab"] |= {word: vocab_size + index for index, word in enumerate(words)}
    had_metaspace = bool(marker) and _remove_metaspace(config)
    extended = Tokenizer.from_str(json.dumps(config))
    if had_metaspace:  # Added tokens are matched before pre-tokenization, so the normalizer must insert the marker.
        steps = [extended.normalizer, normalizers.Replace(marker, " "), normalizers.Strip()]
        steps += [normalizers.Replace(Regex(r"\s+"), f" {marker}"), normalizers.Prepend(marker)]
        extended.normalizer = normalizers.Sequence(list(filter(None, steps)))
    if not as_entries:
        extended.add_tokens([AddedToken(marker + word, single_word=True, normalized=True) for word in words])
    return extended


def remove_added_words(tokenizer: Any) -> Tokenizer:
    """The backend of a transformers tokenizer, without the words that `extend_tokenizer` added."""
    if (first_id := tokenizer.init_kwargs.get(FIRST_ADDED_ID_KEY)) is None:
        raise UserError("two_view needs added words: give a model from `lugha augment`, or one such as mbert+evalm")
    config = json.loads(get_backend_tokenizer(tokenizer).to_str())
    config["added_tokens"] = [token for token in config["added_tokens"] if token["id"] < first_id]
    if isinstance(vocabulary := config["model"]["vocab"], dict):
        config["model"]["vocab"] = {token: token_id for token, token_id in vocabulary.items() if token_id < first_id}
    backend = Tokenizer.from_str(json.dumps(config))
    backend.encode_special_tokens = True
    return backend


def _remove_metaspace(config: dict[str, Any]) -> bool:
    """Replace the Metaspace pre-tokenizer with a whitespace split. Returns whether there was one."""
    steps = config["pre_tokenizer"].get("pretokenizers", [config["pre_tokenizer"]])
    other_steps = [step for step in steps if step["type"] not in ("Metaspace", "WhitespaceSplit")]
    config["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, *other_steps]}
    return any(step["type"] == "Metaspace" for step in steps)
