import itertools
import random

import pytest
from unspaced_text import make_unspaced_sentences

from lugha_core.errors import UserError
from lugha_core.text import word_segmenter
from lugha_core.text.word_segmenter import WordSegmenter, detokenize_words


def fit_segmenter(*sentences):
    return WordSegmenter.fit([detokenize_words(sentence.split()) for sentence in sentences * 5])


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        (["Anna-Maria yupo .", "Aliona Port-Louis , jana ."], "Guinea-Bissau, leo.", "Guinea-Bissau , leo ."),
        (["Anna - Maria yupo .", "Aliona Port - Louis ."], "Guinea-Bissau leo.", "Guinea - Bissau leo ."),
        (["Ra il- kelb .", "Mar id- dar ."], "Ra il-qattus.", "Ra il- qattus ."),
        (["Ana 3.5 leo .", "Ana 10.25 jana ."], "Ana 7.75 sasa.", "Ana 7.75 sasa ."),
        (["Alisema ' ndiyo ' leo ."], "Ana ng’ombe (wawili)", "Ana ng’ombe ( wawili )"),
        (["ሰላም ለዓለም ።"], "አበበ፡በሶ፡በላ።", "አበበ በሶ በላ ።"),
        (["ሰላም ፡ ለዓለም ፡ ይሁን ።"], "አበበ፡በሶ፡በላ።", "አበበ ፡ በሶ ፡ በላ ።"),
        (["ก ข ค ง จ"], "คงกข", "ค ง ก ข"),
    ],
)
def test_segmenter_follows_training_conventions(training, text, expected):
    assert fit_segmenter(*training).split_words(text) == expected.split()


def test_invisible_characters_neither_split_nor_form_words():
    text = "\ufeffAmi\xadna\u200e, Mom\u2060basa\u200bjana \u200d ශ්\u200dරී"
    assert WordSegmenter().split_words(text) == ["Amina", ",", "Mombasa", "jana", "ශ්\u200dරී"]
    assert WordSegmenter().find_word_offsets(text)[0] == (1, 7)


@pytest.mark.parametrize("letters", ["กขคงจฉชซญดตถทนบป", "ᨠᨡᨢᨣᨤᨥᨦᨧᨨᨩᨪᨫᨬᨭᨮᨯ"], ids=["Thai", "Tai Tham"])
def test_unspaced_segmentation_is_learned_and_stored(letters, tmp_path):
    sentences = make_unspaced_sentences(220, letters)
    WordSegmenter.fit([detokenize_words(words) for words in sentences[:200]]).save(tmp_path / "segmenter.json")
    segmenter = WordSegmenter.load(tmp_path / "segmenter.json")
    assert sum(segmenter.split_words("".join(words)) == words for words in sentences[200:]) >= 18


def test_shortcuts_equal_classifying_every_boundary():
    training = ["Ra il- kelb , jana .", "Dk. Ali na Anna-Maria .", "Ana 3.5 , u- 10 na ab- Ali ."]
    rng, segmenter = random.Random(0), fit_segmenter(*training)
    atoms = [
        "il",
        "Dk",
        "ab",
        "ef",
        "Ali",
        "xyzxyzxyz",
        "7",
        "é",
        "ሰ",
        "ก",
        "-",
        ".",
        ",",
        "'",
        " ",
        "\t",
        "\xad",
        "\x7f",
    ]
    for _ in range(1_000):
        text, expected = "".join(rng.choices(atoms, k=rng.randrange(7))), []
        for spans, chunk in word_segmenter._split_chunks(text + " é"):  # Not ASCII, which has a pattern of its own.
            for (start, end), is_joined in zip(spans, segmenter._classify_boundaries(chunk), strict=True):
                expected.append((expected.pop()[0] if is_joined else start, end))
        assert segmenter.find_word_offsets(text) == expected[:-1]


def test_offsets_are_ordered_and_cover_every_visible_character():
    rng, segmenter = random.Random(0), fit_segmenter("a-b , กข ค 1.5 .")
    for _ in range(500):
        text = "".join(rng.choices("aB1 -'.,กขค้\u0301\xad\u200b\u200d\n😀", k=rng.randrange(12)))
        offsets = segmenter.find_word_offsets(text)
        assert all(left[0] < left[1] <= right[0] for left, right in itertools.pairwise(offsets))
        covered = {index for start, end in offsets for index in range(start, end)}
        assert all(index in covered for index, character in enumerate(text) if character in "aB1-'.,กขค😀")


def test_load_rejects_corrupt_file(tmp_path):
    (tmp_path / "segmenter.json").write_text('{"weights": [')
    with pytest.raises(UserError, match=r"segmenter\.json"):
        WordSegmenter.load(tmp_path / "segmenter.json")
