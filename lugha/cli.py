"""The `lugha` command. Subcommands are imported lazily, which keeps `--help` fast."""

from lugha_core.runs.app import create_app, run_app

_COMMANDS = {
    "run": ("lugha.commands:run_study", "Go from raw text to an evaluated encoder and a report."),
    "clean": ("cleaning.command:run_clean", "Turn raw text into a clean corpus."),
    "tokenizer": ("tokenizer_training.command:app", "Train a vocabulary, or compare several."),
    "pretrain": ("pretrain.command:run_pretrain", "Pretrain a new encoder, or continue an existing one."),
    "augment": ("finetune.commands.augment:run_augment", "Add a task's words to a pretrained encoder's vocabulary."),
    "finetune": ("finetune.commands.finetune:run_finetune", "Train and evaluate an encoder or a baseline on a task."),
    "ensemble": ("finetune.commands.ensemble:run_ensemble", "Average finished runs on one task."),
    "predict": ("finetune.commands.predict:run_predict", "Label new text with a trained model."),
    "export": ("finetune.commands.export:run_export", "Write a model as a bundle that runs without torch."),
    "inspect": ("finetune.commands.inspect:run_inspect", "Show how a task was parsed."),
    "report": ("lugha.commands:run_report", "Combine finished output directories into one report."),
}

app = create_app("lugha", help="Small text encoders for low-resource languages.")
for index, (name, (target, summary)) in enumerate(_COMMANDS.items()):
    app.command(target, name=name, help=summary, sort_key=index)


def main() -> None:
    run_app(app)
