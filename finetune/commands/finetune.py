"""`lugha finetune`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from finetune import FinetuneSettings, finetune
from finetune.normalization import Normalization
from finetune.settings import Adapter, Head, Loss, Stack
from lugha_core.runs.flags import StageFlags
from lugha_core.runs.results import print_results


@dataclass(kw_only=True)
class FinetuneFlags(StageFlags):
    seeds: int | None = None
    """The number of training seeds; three by default."""
    epochs: int | None = None
    """The maximum number of epochs. The best on dev is kept."""
    batch_size: int | None = None
    """Examples per step."""
    recipe: Literal["default", "paper"] | None = None
    """`paper` uses the published settings."""
    folds: int | None = None
    """Cross-validate the training split. Very small tasks get five folds by default."""
    also_train: list[str] | None = None
    """A further task or language to train and test on."""
    transfer_from: list[str] | None = None
    """The same task in a related language, whose training split helps this one."""
    also_test: list[str] | None = None
    """A task to test on zero-shot."""
    exclude: list[str] | None = None
    """A task whose dev and test text is removed from the training data."""
    allow_leak: bool | None = None
    """Continue although the encoder was trained on dev or test text. Every result is then marked."""
    official_split: bool | None = None
    """Keep the training examples that copy dev or test text, for comparison with published figures."""
    unlabelled: list[str] | None = None
    """A corpus for self-training; by default, the one on which lugha pretrained the encoder."""
    teachers: Annotated[list[str] | None, Parameter(name="--teacher")] = None
    """A model that labels that corpus for the encoder to learn from: any MODEL, or a finished run on the task."""
    normalise: Normalization | None = None
    """The text normalization; nfc by default."""
    oversampling: Literal["random", "smote"] | None = None
    """Oversample the minority classes."""
    head: Head | None = None
    """The head for text classification."""
    loss: Loss | None = None
    """By default, weighted for single-label text classification, and otherwise cross-entropy."""
    adapter: Adapter | None = None
    """Train only an adapter of this type, and freeze the encoder."""
    language_adapters: Annotated[list[str] | None, Parameter(name="--language-adapter")] = None
    """The output of `lugha pretrain --language-adapter`, kept frozen under the task adapter."""
    stack: Stack | None = None
    """How several language adapters are composed; sequential by default."""
    adapter_from: str | None = None
    """An earlier run whose adapter is trained further."""
    joint: bool | None = None
    """Train the encoder together with the adapter."""


def run_finetune(model: str | None = None, task: str | None = None, /, *, flags: FinetuneFlags) -> None:
    """Train an encoder or a baseline on a task, and evaluate it.

    Args:
        model: A directory, a Hub name, xlm-r, mbert or afroxlmr, optionally with modifiers, as in mbert+ecws or
            mbert+flota. Or a baseline: majority, crf, tfidf-svm, tfidf-forest, tfidf-xgboost, lstm, lstm-attention,
            bilstm, capsule or char-bilstm.
        task: A directory with train, dev and test files, one labeled file, hf:OWNER/NAME, or a built-in name such as
            masakhaner2/zul.
    """
    settings = flags.build_settings(FinetuneSettings, model=model, task=task)
    print_results([finetune(settings, flags.output_directory, overwrite=flags.overwrite)])
