from dataclasses import replace

from helpers import POS, TEXT

from finetune import FinetuneSettings, scale_seed_costs
from finetune.cost import SeedCost
from finetune.encoder.recipes import get_min_epochs
from lugha.runner import run
from lugha.study import Study
from lugha_core.io.atomic import read_json
from lugha_core.tasks import get_task_type

SETTINGS = FinetuneSettings("model", "task")
COST = SeedCost(20, 1_000, 5_000, 1.0, 0.008, 0.002, 2, teacher_seconds=5, recurrent_seconds_per_epoch=0, min_epochs=9)


def test_min_epochs_follow_the_update_count_up_to_the_recipe():
    settings = replace(SETTINGS, epochs=15, batch_size=16)
    assert [get_min_epochs(settings, get_task_type("ner"), count) for count in (100, 1_750, 90_000)] == [15, 10, 2]


def test_scaled_cost_fits_the_budget_down_to_the_floor():
    assert scale_seed_costs([COST], [SETTINGS], 100) == [COST]
    for max_seconds in (11, 15, 25, 35):
        (cost,) = scale_seed_costs([COST], [SETTINGS], max_seconds)
        assert cost.seconds <= max_seconds and cost.epochs >= 9
    assert scale_seed_costs([COST], [SETTINGS], 1) == [replace(COST, epochs=9, unlabeled_word_count=0)]
    assert scale_seed_costs([COST], [replace(SETTINGS, epochs=1)], 1)[0].epochs == 1


def test_cost_counts_the_repeats_of_a_small_corpus():
    cost = replace(COST, recurrent_seconds_per_epoch=0.5, labeling_seconds_per_word=0, training_seconds_per_word=1)
    seconds = [replace(cost, corpus_word_count=count).seconds for count in (100, 500, 5_000)]
    assert seconds == [41 + read_count for read_count in (400, 2_000, 2_000)]


def test_insufficient_minutes_are_reported_before_cleaning_and_keep_the_epochs(tmp_path, caplog):
    caplog.set_level("INFO", "lugha")
    run(Study({"swa": [TEXT]}, [POS], minutes=0.01, seeds=1, classical=False), tmp_path)
    assert read_json(tmp_path / "plans/lugha.times.json")["choice"]["tunings"][0]["epochs"] == 20
    assert caplog.text.index("--minutes 0.01 is too short") < caplog.text.index("Cleaning")
