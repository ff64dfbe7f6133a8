"""Task types: what is predicted, and how it is decoded and scored."""

from lugha_core.errors import make_unknown_name_error
from lugha_core.tasks import text_classification, token_classification
from lugha_core.tasks.base import TaskType
from lugha_core.tasks.parsing.task_type import DependencyParsing

TASK_TYPES: dict[str, TaskType] = {
    task_type.name: task_type
    for task_type in (
        token_classification.EntityRecognition(),
        token_classification.TokenClassification(),
        token_classification.LanguageIdentification(),
        text_classification.TextClassification(),
        text_classification.PairClassification(),
        text_classification.MultilabelClassification(),
        DependencyParsing(),
    )
}


def get_task_type(kind: str) -> TaskType:
    if kind not in TASK_TYPES:
        raise make_unknown_name_error("kind", kind, TASK_TYPES)
    return TASK_TYPES[kind]
