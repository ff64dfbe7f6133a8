from pathlib import Path

from helpers import POS, TEXT

from lugha.study import Study
from lugha.workflow.graph import build_job_graph


def test_baselines_use_the_training_split_of_the_study():
    study = Study({"swa": [TEXT]}, [POS], baselines=["mbert"], finetune={"official_split": True})
    jobs = build_job_graph(study, Path("run"), {POS: "tagging"}).values()
    splits = {job.settings.name: job.settings.official_split for job in jobs if job.name.startswith("finetune/")}
    assert splits == {"lugha": True, "mbert": True, "crf": True}
