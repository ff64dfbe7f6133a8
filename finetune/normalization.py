"""Text normalization, which is identical in training and prediction."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, Literal

import regex

from lugha_core.tasks.example import Example
from lugha_core.text.normalization import normalize_nfc

Normalization = Literal["none", "nfc", "nfkc", "no-punctuation", "no-emoji", "no-punctuation-or-emoji", "emoji-names"]


def _remove_punctuation(text: str) -> str:
    return " ".join(regex.sub(r"\p{P}+", " ", normalize_nfc(text)).split())


def _replace_emoji(text: str, replacement: str | Callable[[str, Any], str] = " ") -> str:
    import emoji

    return " ".join(emoji.replace_emoji(normalize_nfc(text), replacement).split())


NORMALIZERS: dict[Normalization, Callable[[str], str]] = {
    "none": str,
    "nfc": normalize_nfc,
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "no-punctuation": _remove_punctuation,
    "no-emoji": _replace_emoji,
    "no-punctuation-or-emoji": lambda text: _remove_punctuation(_replace_emoji(text)),
    "emoji-names": lambda text: _replace_emoji(text, lambda _, data: f" {data['en'][1:-1].replace('_', ' ')} "),
}

_NFC = {"type": "NFC"}
_NO_PUNCTUATION: list[dict[str, Any]] = [
    _NFC,
    {"type": "Replace", "pattern": {"Regex": r"[\p{P}\s]+"}, "content": " "},
    {"type": "Strip", "strip_left": False, "strip_right": True},
]
# The equivalents in the format of `tokenizer.json`. Those that handle emoji have none.
TOKENIZER_NORMALIZERS: dict[Normalization, list[dict[str, Any]]] = {
    "none": [],
    "nfc": [_NFC],
    "nfkc": [{"type": "NFKC"}],
    "no-punctuation": _NO_PUNCTUATION,
}


def prepend_normalizer(backend: Any, name: Normalization) -> Any:
    """A copy of the `tokenizers.Tokenizer` that first applies the normalization, or NFC if it has no equivalent."""
    config, steps = json.loads(backend.to_str()), TOKENIZER_NORMALIZERS.get(name, [_NFC])
    own_steps = config["normalizer"].get("normalizers", [config["normalizer"]]) if config["normalizer"] else []
    if own_steps[: len(steps)] != steps:
        config["normalizer"] = {"type": "Sequence", "normalizers": steps + own_steps}
    return backend.from_str(json.dumps(config))


def normalize_examples(examples: Sequence[Example], name: Normalization) -> list[Example]:
    normalize = NORMALIZERS[name]
    return [item if normalize(item.text) == item.text else item.map_text(normalize) for item in examples]
