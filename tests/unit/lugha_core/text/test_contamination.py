import sys
import unicodedata

import polars as pl
import pytest
from helpers import seeded
from hypothesis import given
from hypothesis import strategies as st

from lugha_core.text.contamination import ContaminationMatcher, find_text_copies
from lugha_core.text.normalization import build_match_keys
from lugha_core.text.segmentation import split_sentences

SENTENCE = "Wavuvi wa Kigoma wamerudi na dagaa wengi asubuhi hii."
FOOTER = "Tufuate kwenye mitandao ya kijamii kwa habari zaidi."


def build_keys(texts):
    return build_match_keys(pl.Series(texts, dtype=pl.String)).to_list()


def test_every_cased_letter_has_the_key_of_its_other_cases():
    # Python may know letters that are newer than the Unicode tables of polars.
    letters = [chr(code) for code in range(sys.maxunicode) if unicodedata.ucd_3_2_0.category(chr(code)) in ("Ll", "Lu")]
    for convert in (str.upper, str.lower, str.casefold):
        assert build_keys([convert(letter) for letter in letters]) == build_keys(letters)


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        ("Işıklı iskele", "IŞIKLI İSKELE"),
        ("Die große Straße", "DIE GROSSE STRASSE"),
        ("Ο δρόμος είναι κλειστός", "Ο ΔΡΟΜΟΣ ΕΙΝΑΙ ΚΛΕΙΣΤΟΣ"),
        ("გზა დაკეტილია", "ᲒᲖᲐ ᲓᲐᲙᲔᲢᲘᲚᲘᲐ"),
        ("Oʻzbek tili ❤️", "O'ZBEK TILI"),
        ("كتاب جميل", "كتـــاب جميل"),
    ],
)
def test_keys_ignore_language_specific_case_and_typography(text, copy):
    assert build_keys([text]) == build_keys([copy])


def test_keys_keep_tone_marks():
    assert len(set(build_keys(["ọkọ", "ọkọ̀", "ọkọ́"]))) == 3


@pytest.mark.parametrize("terminator", [*"።፧।؟۔։။។。！꓿᠃᙮།", "፡፡", "::", "።»", "。」"])
@pytest.mark.parametrize("space", ["", " ", "\xa0"])
def test_short_sentence_is_removed_after_any_terminator(terminator, space):
    document = "".join(f"{text}{terminator}{space}" for text in ("ቀን ሆነ", "ውሃ ጠጣ", "ቤት ገባ"))
    kept = ContaminationMatcher(pl.Series(["ውሃ ጠጣ ።"])).select_clean_sentences(pl.Series([document]))
    assert build_keys(kept["text"]) == ["ቀንሆነ", "ቤትገባ"]


def test_numbers_and_addresses_do_not_end_sentences():
    assert split_sentences(pl.Series(["Bei ni 3.5 kwenye duka.co.tz; njoo"])).list.len().item() == 1


def test_syllabic_text_of_ten_characters_matches_inside_a_sentence():
    matcher = ContaminationMatcher(pl.Series(["渔民今天早上回到了港口", "早上好"]))
    assert matcher.find_matches(pl.Series(["据报道渔民今天早上回到了港口", "他说早上好"])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("train_text", "held_out_text", "expected"),
    [
        (SENTENCE.upper().rstrip("."), SENTENCE, True),
        (f"RT @mtu: {SENTENCE} #samaki", SENTENCE, True),
        (SENTENCE, f"Bei imeshuka sokoni. {SENTENCE}", True),
        (f"{'Mvua imenyesha. ' * 20}{SENTENCE}", f"{SENTENCE}{' Bei imeshuka.' * 20}", False),
        ("asante!", "Asante", True),
        ("Asante. Nitakuja kesho.", "Asante", False),
        ("🙂", "🙂", True),
        ("🙂", "😡", False),
    ],
)
def test_find_text_copies_marks_both_sides(train_text, held_out_text, expected):
    copies = find_text_copies(pl.Series(["Jambo", train_text]), pl.Series([held_out_text, "Kwaheri"]))
    assert (copies.train.tolist(), copies.held_out.tolist()) == ([False, expected], [expected, False])


def test_boilerplate_is_no_copy_but_a_frequent_complete_copy_is():
    train_texts = pl.Series([f"Taarifa namba {index}. {FOOTER}" for index in range(20)])
    assert not find_text_copies(train_texts, pl.Series([f"{SENTENCE} {FOOTER}"])).train.any()
    assert find_text_copies(train_texts, pl.Series([FOOTER])).train.all()


def test_empty_inputs_have_no_copies():
    texts = pl.Series([SENTENCE])
    assert not find_text_copies(texts, texts.clear()).train.any()
    assert not find_text_copies(texts.clear(), texts).held_out.any()


@seeded
@given(st.lists(st.text(st.characters(codec="ascii")), max_size=4))
def test_ascii_text_has_the_same_key_beside_a_non_ascii_symbol(texts):
    expected = ["".join(filter(str.isalnum, text)).lower() for text in texts]
    assert build_keys([*texts, *(f"{text}«" for text in texts)]) == expected * 2
