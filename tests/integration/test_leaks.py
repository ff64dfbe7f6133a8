"""Dev and test text reaches no training stage, and a model that has seen it is rejected."""

import json
import random
import re
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from helpers import NER, SAMPLE, TEXT, TOPICS, load_saved_predictions, run_finetune, write_file
from sklearn.metrics import f1_score

from cleaning import CleanSettings, clean
from finetune import AugmentSettings, EnsembleSettings, Experiment, FinetuneSettings, augment, ensemble, finetune
from finetune.distillation.teachers import generate_pseudo_labels
from lugha.report import ReportSettings, report
from lugha_core.corpus.dataset import Corpus, read_text_batches
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.io.atomic import read_json, write_json
from lugha_core.models.loading import load_tokenizer
from lugha_core.text.sentence_index import SentenceHashIndex
from pretrain import pretrain
from tokenizer_training import TokenizerSettings, train_tokenizer

# Each held-out text has this number, which no change of case or script alters, at both ends.
CANARY = "7391"
ALPHABETS_AND_TERMINATORS = [
    ("abeiklmnostu", "."),
    ("abıiğşklmnöü", "!"),
    ("aeßäiklmnrst", "?"),
    ("αβγδέίόσλμνρ", "."),
    ("абвгдежиклмн", "."),
    ("աբգդեզթիլխկմ", "։"),
    ("ሀለመረሰቀበተነከወዘ", "።"),
    ("ሀለመረሰቀበተነከወዘ", "፡፡"),
    ("कखगचजतदनपबमर", "।"),
    ("ابتجدرسكلمنو", "؟"),
    ("山川日月水火木金土人口天", "。"),
]


def convert_to_turkish_uppercase(text):
    return text.replace("i", "İ").upper()


def generate_held_out_words(rng, alphabet):
    words = ["".join(rng.choices(alphabet, k=rng.randint(3, 5))) for _ in range(rng.choice([1, 2, 5, 20]))]
    return [CANARY, *words, CANARY]


def disguise_words(rng, words, terminator, separators):
    """Return a copy with other case, normalization, spacing and punctuation, and with text around it if it is long."""
    text = words[0] + "".join(rng.choice(separators) + word for word in words[1:])
    text = rng.choice([str, str.upper, str.title, convert_to_turkish_uppercase])(text)
    text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
    template = rng.choice(["{}", "“{}”", *(["RT @mtu: {}", "alisema {} #leo"] if len(words) > 4 else [])])
    return template.format(text) + rng.choice([terminator, f" {terminator}"])


def write_planted_inputs(rng, directory):
    """Write a corpus with a task inside it, and copy the task's held-out text into the prose and the training split."""
    task = shutil.copytree(NER, directory / "ner")
    documents, splits = (SAMPLE / "text/habari.txt").read_text().split("\n\n"), {"train": [], "dev": [], "test": []}
    for alphabet, terminator in ALPHABETS_AND_TERMINATORS * 8:
        words = generate_held_out_words(rng, alphabet)
        splits[rng.choice(["dev", "test"])].append([*words, terminator])
        splits["train"].append(disguise_words(rng, words, terminator, [" ", " , ", "-"]).split())
        copy = disguise_words(rng, words, terminator, [" ", "  ", "\xa0", ", ", "-", "\u200b", "\n", "፡", ""])
        index, gap = rng.randrange(len(documents)), " " if terminator.isascii() else rng.choice(["", " "])
        layouts = [
            f"{copy}\n{documents[index]}",
            f"{documents[index]}\n{copy}",
            f"Jana. {copy}{gap}Kesho.\n{documents[index]}",
        ]
        documents[index] = rng.choice(layouts)
    for split, sentences in splits.items():
        blocks = ["".join(f"{word} O\n" for word in words) for words in sentences]
        write_file(task / f"{split}.txt", "\n".join([*blocks, (task / f"{split}.txt").read_text()]))
    write_file(directory / "a.txt", "\n\n".join(documents[::2]))
    write_file(directory / "nested/b.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in documents[1::2]))
    return str(task)


def count_canaries(texts):
    return sum(re.sub(r"\D", "", text).count(CANARY) for text in texts)


def read_documents(source):
    return [text for batch in read_text_batches(Corpus.from_sources([str(source)]).files) for text in batch]


@pytest.mark.parametrize("seed", range(2))
def test_planted_text_reaches_no_training_stage(seed, make_pretrain_settings, tmp_path, monkeypatch):
    raw, corpus, cache = tmp_path / "raw", str(tmp_path / "corpus"), tmp_path / "tokens"
    task = write_planted_inputs(random.Random(seed), raw)
    assert count_canaries(read_documents(raw)) == 2 * 8 * len(ALPHABETS_AND_TERMINATORS)

    # The language filter would remove the other scripts whether or not they match.
    clean(CleanSettings([str(raw)], exclude=[task], skip=["other_language"]), corpus)
    documents = read_documents(corpus)
    assert count_canaries(documents) == 0 and "B-PER" not in "".join(documents)
    assert len("".join(documents)) > 0.7 * len("".join(read_documents(TEXT)))

    train_tokenizer(TokenizerSettings({"swa": [corpus]}, vocab_size=800), tmp_path / "tokenizer")
    tokenizer = load_tokenizer(str(tmp_path / "tokenizer"))
    assert count_canaries(tokenizer.get_vocab()) == 0

    # The warm start and the pretraining batches read only the token cache.
    changes = {"corpora": {"swa": [corpus]}, "tokenizer": str(tmp_path / "tokenizer"), "token_cache": str(cache)}
    assert pretrain(make_pretrain_settings(steps=1, **changes), tmp_path / "encoder")["warm_start"]
    decoded = [tokenizer.decode(np.fromfile(path, "<u2").tolist()) for path in cache.glob("*/*.bin")]
    assert len(decoded) == 2 and count_canaries(decoded) == 0

    teacher_inputs = []

    def record_teacher_input(teachers, data):
        teacher_inputs.append(data)
        return generate_pseudo_labels(teachers, data)

    monkeypatch.setattr("finetune.encoder.pseudo_labeler.generate_pseudo_labels", record_teacher_input)
    run_finetune(tmp_path / "encoder", task, tmp_path / "run", epochs=1, unlabelled=[str(raw)], unlabelled_words=2000)
    data = teacher_inputs[0]
    assert data.unlabeled and len(data.train) == len(load_task_dataset(NER).train)
    assert count_canaries([*(example.text for example in data.train + data.unlabeled), *data.corpus["text"]]) == 0


def write_topic_task(directory, **extra_rows):
    task = shutil.copytree(TOPICS, directory)
    for split, rows in extra_rows.items():
        path = task / f"{split}.tsv"
        write_file(path, path.read_text() + "".join(f"{text}\t{label}\n" for text, label in rows))
    return str(task)


@pytest.fixture
def copied_task(tmp_path):
    dataset = load_task_dataset(TOPICS)
    rows = [(example.text.upper().rstrip("."), example.labels[0]) for example in dataset.test + dataset.dev[:5]]
    return write_topic_task(tmp_path / "task", train=rows)


def test_copies_in_training_split_do_not_change_the_score(copied_task, tmp_path):
    expected = run_finetune("tfidf-svm", TOPICS, tmp_path / "expected")
    summary = run_finetune("tfidf-svm", copied_task, tmp_path / "actual")
    assert summary["test"] == expected["test"] and summary["dropped_train_examples"] == summary["examples"]["test"] + 5
    assert (summary["official_split"], summary["test_examples_in_train"]) == (False, 0)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"recipe": "paper"}, True),
        ({"official_split": True}, True),
        ({"recipe": "paper", "official_split": False}, False),
    ],
)
def test_official_split_keeps_and_counts_copies(changes, expected, copied_task):
    info = Experiment.prepare(FinetuneSettings("tfidf-svm", copied_task, **changes)).evaluators[0].task_info
    assert info["official_split"] == expected == (info["dropped_train_examples"] == 0)
    assert info["test_examples_in_train"] == (info["examples"]["test"] if expected else 0)


def test_frequent_short_text_does_not_empty_its_class(tmp_path):
    rows = [(text, "shukrani") for text in ("Asante sana", "Asante sana!", "asante sana.")]
    task = write_topic_task(tmp_path / "task", train=[*rows, ("Haya", "afya")], test=[rows[0], ("Haya.", "afya")])
    experiment = Experiment.prepare(FinetuneSettings("tfidf-svm", task))
    assert [example.text for example in experiment.data.train[-3:]] == [text for text, _ in rows]
    assert experiment.evaluators[0].unseen[-2:].tolist() == [False, True]


def test_training_split_that_equals_test_split_is_rejected(tmp_path):
    task = write_topic_task(tmp_path / "task")
    shutil.copy(f"{task}/test.tsv", f"{task}/train.tsv")
    with pytest.raises(UserError, match=r"copies its dev or test text.*--official-split"):
        Experiment.prepare(FinetuneSettings("tfidf-svm", task))


def test_folds_do_not_train_on_copies_of_their_validation_examples(tmp_path):
    rows = [(f"RT @mtu: {example.text}", example.labels[0]) for example in load_task_dataset(TOPICS).train[:20]]
    data = Experiment.prepare(FinetuneSettings("tfidf-svm", write_topic_task(tmp_path / "task", train=rows))).data
    for fold, (validation,) in data.split_folds(3):
        train_text = "\n".join(example.text for example in fold.train)
        assert not any(example.text in train_text for example in validation)


def test_seeds_of_the_official_split_are_reused_but_not_extended(copied_task, tmp_path):
    settings, directory = FinetuneSettings("tfidf-forest", copied_task, seeds=1), tmp_path / "run"
    summary = finetune(settings, directory)
    write_json(directory / ".identity.json", read_json(directory / ".identity.json") | {"revision": None})
    with pytest.raises(UserError, match="revision"):
        finetune(replace(settings, seeds=2), directory)
    assert finetune(settings, directory) == summary


@pytest.fixture(scope="module")
def leaked_encoder(make_pretrain_settings, tmp_path_factory):
    """Pretrained on the topic test texts, inside other text and wrapped, and on the NER dev texts."""
    directory = tmp_path_factory.mktemp("leaked")
    texts = [
        f"RT @mtu: {example.text[:-1].replace(' ', chr(10), 2)} #leo" for example in load_task_dataset(TOPICS).test
    ]
    leak_file = write_file(
        directory / "leak.txt", "\n\n".join(texts + [item.text for item in load_task_dataset(NER).dev])
    )
    pretrain(make_pretrain_settings(corpora={"swa": [TEXT, leak_file]}, steps=1), directory / "encoder")
    return directory / "encoder"


@pytest.mark.parametrize(("task", "split"), [(TOPICS, "test"), (NER, "dev")])
def test_encoder_that_saw_embedded_or_dev_text_is_rejected(task, split, leaked_encoder):
    with pytest.raises(UserError, match=rf"(9\d|100)% of the long {split} sentences"):
        Experiment.prepare(FinetuneSettings(str(leaked_encoder), task))


def test_small_leak_is_excluded_from_scores_comparisons_and_ensembles(make_pretrain_settings, tmp_path):
    rng = random.Random(0)
    rows = [(" ".join(generate_held_out_words(rng, "abeiklmnostu")[1:-1] * 12), "afya") for _ in range(300)]
    # No model predicts this label, so scoring the leaked example would add a class with an F1 of 0.
    leaked_text = "Sentensi hii ndefu ilikuwa ndani ya maandishi ya mafunzo ya awali."
    task = write_topic_task(tmp_path / "task", test=[*rows, (leaked_text, "siri")])
    corpora = {"swa": [TEXT, write_file(tmp_path / "leak.txt", f"{leaked_text}\n\nHabari.")]}
    pretrain(make_pretrain_settings(corpora=corpora, steps=1), tmp_path / "encoder")
    directories = [str(tmp_path / name) for name in ("run", "majority")]
    summary = run_finetune(tmp_path / "encoder", task, directories[0], epochs=1)
    baseline, test = run_finetune("majority", task, directories[1]), load_task_dataset(task).test
    assert summary["unscored_indices"] == {"test": [len(test) - 1]} and not summary["leaked_share"]
    assert "siri" in baseline["seeds"][0]["test"]["classes"].keys() - summary["seeds"][0]["test"]["classes"].keys()
    assert "siri" not in ensemble(EnsembleSettings(directories), tmp_path / "ensemble")["seeds"][0]["test"]["classes"]

    gold = [example.labels[0] for example in test[:-1]]
    first, second = (f1_score(gold, load_saved_predictions(item)[:-1], average="macro") for item in directories)
    (comparison,) = report(ReportSettings(directories), tmp_path / "report")["comparisons"]
    assert abs(comparison["difference"]) == pytest.approx(abs(first - second))
    assert "exclude 1 test example whose" in (tmp_path / "report/report.html").read_text()


def copy_without_manifest(source, target, *ignored_names):
    """Earlier versions wrote no manifest."""
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns(".manifest.jsonl", *ignored_names))


def test_index_without_shingles_is_completed_from_the_corpus(leaked_encoder, tmp_path):
    encoder = copy_without_manifest(leaked_encoder, tmp_path / "encoder")
    np.save(encoder / "sentences.npy", SentenceHashIndex.load(encoder).hashes)
    with pytest.raises(UserError, match="long test sentences"):
        Experiment.prepare(FinetuneSettings(str(encoder), TOPICS))
    write_json(encoder / "summary.json", read_json(encoder / "summary.json") | {"corpora": {}})
    with pytest.raises(UserError, match="long dev sentences"):
        Experiment.prepare(FinetuneSettings(str(encoder), NER))


def test_missing_index_is_rejected_by_every_stage(encoder, make_pretrain_settings, tmp_path):
    bookkeeping_files = (".identity.json", "summary.json", "*.yaml")
    model = str(copy_without_manifest(encoder, tmp_path / "encoder", "sentences.npy", *bookkeeping_files))
    for run_stage in (
        lambda: run_finetune(model, NER, tmp_path / "finetune"),
        lambda: augment(AugmentSettings(model, NER, method="frequency", words=[5]), tmp_path / "augment"),
        lambda: pretrain(make_pretrain_settings(start_from=model, tokenizer=None, model=None), tmp_path / "pretrain"),
    ):
        with pytest.raises(UserError, match=r"sentences\.npy"):
            run_stage()
    summary = run_finetune(model, NER, tmp_path / "allowed", epochs=1, allow_leak=True)
    assert summary["model"].endswith("[leaked]") and not summary["has_sentence_index"]
    with pytest.raises(UserError, match=r"sentences\.npy"):
        run_finetune(tmp_path / "allowed", NER, tmp_path / "second")


def test_index_of_hub_model_is_checked(leaked_encoder, monkeypatch):
    monkeypatch.setattr("lugha_core.models.sources._download_file", lambda _, name: leaked_encoder / name)
    with pytest.raises(UserError, match="long dev sentences"):
        Experiment.prepare(FinetuneSettings("someone/bert-swa", NER))
