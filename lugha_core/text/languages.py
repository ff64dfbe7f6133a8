"""ISO 639 codes from the language names of corpora and tasks, such as `zu`, `zul_Latn` and `kan-eng`."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

# Data sets name these standard varieties by their own code or by their macrolanguage's.
MACROLANGUAGES = {
    **{"als": "sq", "arb": "ar", "ayr": "ay", "azj": "az", "cmn": "zh", "ekk": "et", "gaz": "om", "gug": "gn"},
    **{"khk": "mn", "kmr": "ku", "knc": "kr", "lvs": "lv", "npi": "ne", "ory": "or", "pes": "fa", "plt": "mg"},
    **{"swh": "sw", "uzn": "uz", "ydd": "yi", "zsm": "ms"},
}


class _LanguageTag(NamedTuple):
    codes: tuple[str, ...] = ()
    script: str | None = None
    region: str | None = None


def get_iso_codes(names: Iterable[str]) -> list[str]:
    """The distinct languages in `names`, in order, each as its shortest ISO 639 code (as in BCP 47)."""
    return list(dict.fromkeys(code for name in names for code in _parse_tag(name).codes))


def find_language(name: str, candidates: Iterable[str]) -> str | None:
    """The first candidate that names the same language. A script or region matters only if both names have one."""
    return next((item for item in candidates if item == name or _tags_match(_parse_tag(name), _parse_tag(item))), None)


def _tags_match(first: _LanguageTag, second: _LanguageTag) -> bool:
    first_codes, second_codes = ({MACROLANGUAGES.get(code, code) for code in tag.codes} for tag in (first, second))
    qualifiers = (first.script, second.script), (first.region, second.region)
    return bool(first_codes) and first_codes == second_codes and all(len({*pair} - {None}) < 2 for pair in qualifiers)


@cache
def _parse_tag(name: str) -> _LanguageTag:
    """The result is empty if any subtag is unknown, so that `my-corpus` is not read as Burmese."""
    import pycountry

    if code := _find_code(name):
        return _LanguageTag((code,))
    tag = _LanguageTag()
    for subtag in re.split(r"[-_+]", name):
        if tag.codes and pycountry.scripts.get(alpha_4=subtag):
            tag = tag._replace(script=subtag.lower())
        elif tag.codes and pycountry.countries.get(alpha_2=subtag):
            tag = tag._replace(region=subtag.lower())
        elif code := _find_code(subtag):
            tag = tag._replace(codes=(*tag.codes, code))
        else:
            return _LanguageTag()
    return tag


def _find_code(text: str) -> str | None:
    import pycountry

    for field in ("alpha_2", "alpha_3", "bibliographic", "name"):
        # Short names, such as "En" and "E", would match stray letters.
        if (field != "name" or len(text) > 2) and (entry := pycountry.languages.get(**{field: text})):
            return getattr(entry, "alpha_2", entry.alpha_3)
    return None
