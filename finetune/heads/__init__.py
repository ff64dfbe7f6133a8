"""A task type's head: its stock transformers class, its output distribution and its likelihood."""

from transformers import AutoModel, AutoModelForSequenceClassification, AutoModelForTokenClassification

from finetune.heads.base import TaskHead
from finetune.heads.classification import SigmoidHead, SoftmaxHead
from finetune.heads.parsing import ParsingHead

# Keyed by `TaskType.default_head`.
TASK_HEADS: dict[str, TaskHead] = {
    "token": SoftmaxHead(AutoModelForTokenClassification),
    "sequence": SoftmaxHead(AutoModelForSequenceClassification),
    "multilabel": SigmoidHead(AutoModelForSequenceClassification, problem_type="multi_label_classification"),
    "parsing": ParsingHead(AutoModel),
}
