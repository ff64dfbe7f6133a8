import itertools

import numpy as np
import torch

from finetune.data import PseudoLabeledDataset, TaskSplits, TrainingData
from finetune.distillation.recurrent_teacher import RecurrentTeacher
from finetune.heads.linear_chain import compute_marginals, compute_sequence_loss
from lugha_core.tasks.example import Example


def test_linear_chain_matches_enumeration_of_all_paths():
    torch.manual_seed(0)
    emissions, transitions, lengths = 5 * torch.randn(2, 4, 3), torch.randn(4, 3), [4, 2]
    mask, gold = torch.arange(4) < torch.tensor(lengths)[:, None], [(2, 0, 0, 1), (1, 2)]
    expected_loss, expected_marginals = 0, torch.zeros_like(emissions)
    for row, length in enumerate(lengths):
        paths, positions = list(itertools.product(range(3), repeat=length)), range(length)
        scores = [emissions[row, positions, path].sum() + transitions[(-1, *path[:-1]), path].sum() for path in paths]
        log_probs = torch.stack(scores).log_softmax(0)
        expected_loss -= log_probs[paths.index(gold[row])]
        for path, log_prob in zip(paths, log_probs, strict=True):
            expected_marginals[row, positions, path] += log_prob.exp()
    loss = compute_sequence_loss(emissions, mask, transitions, torch.tensor([*gold[0], *gold[1]]))
    torch.testing.assert_close(loss, expected_loss)
    torch.testing.assert_close(compute_marginals(emissions, mask, transitions), expected_marginals)


def test_recurrent_teacher_labels_unseen_words_by_context_and_vectors():
    rng, labels = np.random.default_rng(0), ["O", "B-PER", "B-LOC"]

    def create_example():
        words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(rng.integers(4, 9))]
        tags, index = ["O"] * len(words), rng.integers(1, len(words) - 1)
        words[0], words[index], tags[index + 1], tags[0] = (
            words[0] + "7" * (index % 2),
            "bwana",
            "B-PER",
            labels[index % 2 * 2],
        )
        return Example.from_words(words, tags)

    def embed_words(examples):
        return torch.tensor([[float("7" in word)] for example in examples for word in example.words])

    train, dev = [create_example() for _ in range(200)], [create_example() for _ in range(30)]
    teacher = RecurrentTeacher(TrainingData([TaskSplits("ner", labels, train, dev)]), embed_words)
    teacher.fit(epochs=8, batch_size=16, seed=0)
    log_probs = teacher.predict_log_probs(dev)
    assert [labels[index] for index in log_probs.argmax(1)] == [tag for example in dev for tag in example.labels]
    np.testing.assert_allclose(teacher.predict_log_probs(dev[:1]), log_probs[: dev[0].target_count], atol=1e-3)


def test_shards_read_all_examples_equally_often():
    dataset = PseudoLabeledDataset(list(range(20)), list(range(20)), epoch_fraction=0.75)
    shards = [dataset.get_shard(epoch) for epoch in range(4)]
    assert sorted(item for shard in shards for item in shard.examples) == sorted(3 * list(range(20)))
    assert all(shard.examples == shard.soft_targets for shard in shards)
