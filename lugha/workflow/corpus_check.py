"""Stops a study before pretraining if a cleaned corpus is not in the language of its tasks."""

from cleaning import MIN_COVERAGE, measure_text_coverage
from lugha.study import Study
from lugha_core.corpus.dataset import Corpus
from lugha_core.datasets.loading import load_task_dataset
from lugha_core.errors import UserError
from lugha_core.tasks.example import collect_texts
from lugha_core.text.languages import get_iso_codes

_MIN_CODE_MIXED_COVERAGE = 0.05  # A corpus in one of a task's languages covers only its unmixed sentences.


def require_matching_corpora(study: Study, corpora: dict[str, list[str]], tasks: list[str]) -> None:
    """`corpora` are those of one mix, by language, and `tasks` those on which its encoders are fine-tuned."""
    languages = {task: study.get_task_language(task) for task in tasks}
    has_own_task = any(language in corpora for language in languages.values())
    for task, language in languages.items():
        if language not in corpora and (study.mixes or (language and has_own_task)):
            continue  # The study measures cross-lingual transfer.
        if task in (study.also_train or ()):
            continue  # It stands in for a language without labels.
        candidates = [language] if language and language in corpora else list(corpora)
        dataset = load_task_dataset(task)
        texts = collect_texts(dataset.train or dataset.test)
        coverage = max(measure_text_coverage(Corpus.from_sources(corpora[name]), texts) for name in candidates)
        is_code_mixed = language and language not in corpora and len(get_iso_codes([language])) > 1
        if coverage < (_MIN_CODE_MIXED_COVERAGE if is_code_mixed else MIN_COVERAGE):
            raise UserError(
                f"only {coverage:.0%} of the training text of {task} resembles the cleaned corpus "
                f"{' or '.join(corpora[name][0] for name in candidates)}. Pass --text and --trusted in the task's "
                "language and script; for cross-lingual transfer, give the task its own ,language=LANG and set `mixes`"
            )
