"""A generated treebank whose trees, tags and lemmas follow from its words."""

import itertools

from helpers import write_file

_NAMES = ("Juma", "Amina", "Neema", "Baraka", "Zawadi", "Hamisi")
_VERBS = ("soma", "pika", "nunua", "leta", "uza")
_NOUNS = ("kitabu", "chakula", "samaki", "mkate", "gazeti")


def format_sentence(index, name, verb, noun):
    """Odd sentences end in a multiword token, and have an empty node."""
    prefix, tense = ("ana", "Pres") if index % 3 else ("ali", "Past")
    rows = [
        f"1 {name} {name} PROPN _ _ 2 nsubj _ _",
        f"2 {prefix}{verb} {verb} VERB _ Person=3|Tense={tense} 0 root _ _",
        f"3 {noun} {noun} NOUN _ Number=Sing 2 obj _ {'_' if index % 2 else 'SpaceAfter=No'}",
    ]
    if index % 2:
        rows += ["4-5 naye _ _ _ _ _ _ _ SpaceAfter=No", "4 na na ADP _ _ 5 case _ _"]
        rows += ["5 yeye yeye PRON _ Person=3 2 obl:arg _ _", "5.1 pia pia ADV _ _ _ _ 2:advmod _"]
    rows.append(f"{6 if index % 2 else 4} . . PUNCT _ _ 2 punct _ _")
    comments = f"# sent_id = s{index}\n# text = {name} {prefix}{verb} {noun}{' naye' * (index % 2)}.\n"
    return comments + "".join(row.replace(" ", "\t") + "\n" for row in rows) + "\n"


SENTENCES = [format_sentence(index, *words) for index, words in enumerate(itertools.product(_NAMES, _VERBS, _NOUNS))]


def write_treebank(directory):
    """Return the TASK argument."""
    train = [sentence for index, sentence in enumerate(SENTENCES) if index % 7 > 1]
    for split, sentences in {"train": train, "dev": SENTENCES[::7], "test": SENTENCES[1::7]}.items():
        write_file(directory / f"{split}.conllu", "".join(sentences))
    return f"{directory},kind=parsing"
