"""Settings of `lugha finetune`. The recipe resolves those that are None, and `config.yaml` records the result."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from finetune.normalization import Normalization
from finetune.vocabulary.settings import Augmentation
from lugha_core.errors import UserError
from lugha_core.runs.settings import Count, Fraction, InputPath, Positive, Seed

Adapter = Literal["pfeiffer", "houlsby", "lora"]
Decoding = Literal["greedy", "valid"]
Head = Literal["standard", "cls-mlp", "multi-rate", "attention"]
Loss = Literal["cross-entropy", "weighted", "focal", "mixed"]
Optimizer = Literal["adamw", "adadelta"]
Oversampling = Literal["random", "smote"]
Pieces = Literal["first", "mean", "each"]
Precision = Literal["fp32", "bf16", "fp16"]
Schedule = Literal["linear", "constant"]
Stack = Literal["sequential", "parallel"]


@dataclass(frozen=True)
class FinetuneSettings:
    model: InputPath
    task: str
    also_train: list[InputPath] = field(default_factory=list)
    """Additional tasks or languages to train and evaluate on."""
    also_test: list[InputPath] = field(default_factory=list)
    """Tasks for zero-shot evaluation."""
    transfer_from: list[InputPath] | None = None
    """The same task in related languages, to train on too. Without its own training split, `task` is zero-shot."""
    target_repeats: Count | None = None
    """With `transfer_from`, how often each epoch repeats the task's own training split."""
    exclude: list[InputPath] = field(default_factory=list)
    """Downstream tasks whose dev and test text is removed from the training data."""
    allow_leak: bool = False
    official_split: bool | None = None
    """Keep the training examples that copy the task's dev or test text. By default, only under the paper's recipe."""

    recipe: Literal["default", "paper"] = "default"
    seeds: Count | None = None
    first_seed: Seed = 0
    folds: Count | None = None
    normalise: Normalization = "nfc"
    oversampling: Oversampling | None = None
    oversampling_ratio: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """Each class is oversampled to this fraction of the largest class."""
    decoding: Decoding | None = None

    epochs: Count | None = None
    patience: Count | None = None
    """Stop after this many epochs without a better dev score."""
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    optimizer: Optimizer | None = None
    beta2: Fraction = 0.999
    schedule: Schedule | None = None
    clip_norm: Positive = 1.0
    l2: Fraction | None = None
    """The coefficient of an L2 penalty, which replaces AdamW's weight decay of 0.01."""
    dropout: Fraction | None = None
    loss: Loss | None = None
    focal_share: Fraction = 0.3
    """The weight of the focal term in the mixed loss."""
    input_mask_rate: Fraction | None = None
    """The probability of masking an input token during training."""
    entity_swap_rate: Fraction | None = None
    """The probability of replacing a mention with another of the same entity type, in each epoch."""
    freeze_embeddings: bool | None = None
    """Keeps the embeddings of seen and unseen tokens comparable."""
    frozen_layers: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """Freeze this many of the lowest layers, and the embeddings, which saves their backward pass."""
    low_cost: bool | None = None
    """On a CPU, train a large encoder for fewer steps with half of its layers frozen. The default for a teacher."""
    even_attention: bool | None = None
    """Initialize the last layer with uniform attention, so that the first token attends to the whole text."""
    vote_start: bool | None = None
    """Initialize the encoder from a linear classifier over words, which needs far fewer examples."""
    pieces: Pieces | None = None
    """Which subwords score a word. `each` reads the first, and trains the others as stock pipelines expect."""
    max_pieces: Annotated[int, msgspec.Meta(ge=8)] | None = None
    """A text is truncated to this many tokens for classification."""
    precision: Precision | None = None
    word_vectors: InputPath | None = None
    """A fastText `.vec` file, for the recurrent and capsule baselines."""

    unlabelled: list[InputPath] = field(default_factory=list)
    """A corpus for self-training; by default, the encoder's pretraining corpus."""
    unlabelled_words: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """The maximum number of words to pseudo-label. 0 disables self-training."""
    teachers: list[InputPath] | None = None
    """Models that pseudo-label the corpus too: each is fine-tuned first, unless it is a finished run on the task."""
    teacher_words: Count | None = None
    """How many of the unlabeled words the `teachers` label: those on which the encoder is least certain."""
    teacher_settings: dict[str, Any] | None = None
    """Settings for fine-tuning the `teachers` that are encoders."""

    head: Head | None = None
    augment: Augmentation | None = None
    """Extend the vocabulary from the training split, or from each fold's under cross-validation."""
    flota: Count | None = None
    """The maximum number of subwords for each word under FLOTA tokenization."""
    flota_strict: bool = True
    two_view: bool = False
    """Tokenize each text both with and without the added words."""

    adapter: Adapter | None = None
    adapter_reduction: Count = 16
    language_adapters: list[InputPath] = field(default_factory=list)
    stack: Stack = "sequential"
    adapter_from: InputPath | None = None
    """An earlier run, possibly on another backbone, whose task adapter initializes this one."""
    joint: bool = False
    """Train the backbone together with the adapter."""
    frozen_epochs: Count | None = None
    """Epochs with a frozen backbone after joint training."""

    workers: Count | None = None
    """The number of processes that train seeds; by default above 1 only for a small encoder on a GPU."""
    keep_gb: Positive = 2.0
    """The disk budget for the seeds' models, which ensembles use. The best seed's model is always kept."""
    name: str | None = None
    """The model's name in reports."""
    language: str | None = None
    """The task's language in reports; built-in tasks have a default."""

    def __post_init__(self) -> None:
        if self.adapter == "lora" and (self.joint or self.adapter_from):
            raise UserError("joint and adapter_from need a bottleneck adapter: pfeiffer or houlsby")
        if self.transfer_from and self.also_train:
            raise UserError("transfer_from serves one task, so it cannot be combined with also_train")
        if self.frozen_epochs and not self.joint:
            raise UserError("frozen_epochs follow joint training; add --joint")

    @property
    def seed_count(self) -> int:
        return self.seeds or (15 if self.recipe == "paper" else 3)

    @property
    def uses_official_split(self) -> bool:
        return self.recipe == "paper" if self.official_split is None else self.official_split

    @property
    def trains_backbone(self) -> bool:
        return self.adapter is None or self.joint


SENTENCE_MODULE_DROPOUT = 0.3


@dataclass(frozen=True)
class TrainingSettings:
    """The resolved `FinetuneSettings` that the training loop reads. None means disabled, never unset."""

    epochs: int
    patience: int | None
    batch_size: int
    learning_rate: float
    optimizer: Optimizer
    beta2: float
    schedule: Schedule
    clip_norm: float
    l2: float | None
    dropout: float
    loss: Loss
    focal_share: float
    input_mask_rate: float
    entity_swap_rate: float
    oversampling: Oversampling | None
    oversampling_ratio: float
    precision: Precision
    decoding: Decoding
    pieces: Pieces
    max_pieces: int
    freeze_embeddings: bool
    even_attention: bool
    sentence_module_dropout: float = SENTENCE_MODULE_DROPOUT

    @classmethod
    def from_settings(cls, resolved: FinetuneSettings) -> "TrainingSettings":
        """Raise `msgspec.ValidationError`, which names the field, if the recipe left a required one as None."""
        return msgspec.convert(vars(resolved), cls)
