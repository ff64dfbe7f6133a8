"""spaCy's efficiency NER pipeline, as the peer of `inference_speed.py`. Run it in an environment that has spaCy.

python benchmarks/spacy_peer.py train DIRECTORY    DIRECTORY holds train.json and dev.json, and receives model-best
python benchmarks/spacy_peer.py predict DIRECTORY FILE
"""

import json
import sys
from pathlib import Path

import spacy

BATCH_SIZE = 256


def train_pipeline(directory):
    """The configuration is that of `spacy init config --pipeline ner --optimize efficiency`, unchanged."""
    from spacy.cli.init_config import init_config
    from spacy.cli.train import train
    from spacy.tokens import Doc, DocBin

    vocab = spacy.blank("xx").vocab
    for split in ("train", "dev"):
        sentences = json.loads((directory / f"{split}.json").read_text())
        docs = [Doc(vocab, sentence["words"], sentence["spaces"], ents=sentence["tags"]) for sentence in sentences]
        DocBin(docs=docs).to_disk(directory / f"{split}.spacy")
    init_config(lang="xx", pipeline=["ner"], optimize="efficiency").to_disk(directory / "config.cfg")
    paths = {f"paths.{split}": str(directory / f"{split}.spacy") for split in ("train", "dev")}
    train(directory / "config.cfg", directory, overrides=paths)


def print_entities(directory, path):
    nlp = spacy.load(directory / "model-best")
    with path.open(encoding="utf-8") as lines:
        for doc in nlp.pipe((line.removesuffix("\n") for line in lines), batch_size=BATCH_SIZE):
            entities = [{"start": span.start_char, "end": span.end_char, "label": span.label_} for span in doc.ents]
            print(json.dumps({"text": doc.text, "entities": entities}))


if __name__ == "__main__":
    {"train": train_pipeline, "predict": print_entities}[sys.argv[1]](*map(Path, sys.argv[2:]))
