"""Finds the remote inputs of a study that cannot be fetched or loaded."""

from collections.abc import Callable
from pathlib import Path

from lugha.study import Study
from lugha.workflow.graph import build_job_graph
from lugha_core.corpus.sources import needs_network, resolve_source, split_source_options
from lugha_core.datasets.source import TaskSource
from lugha_core.errors import UserError
from lugha_core.models.sources import require_hub_weights


def find_unavailable_inputs(study: Study, run_directory: Path, include_texts: bool = True) -> dict[str, str]:
    """Map each such input to the cause. The tasks and texts that are available are downloaded."""
    models = [job.external_model for job in build_job_graph(study, run_directory, {}).values()]
    sources = [source for items in (*study.texts.values(), *study.trusted.values()) for source in items]
    probes: dict[str, Callable[[str], object]] = {
        **{task: _locate_task for task in study.all_tasks if TaskSource.parse(task).needs_network},
        **{model: require_hub_weights for model in models if model and not Path(model).expanduser().is_dir()},
        **{source: _locate_text for source in sources if include_texts and needs_network(source)},
    }
    causes = {}
    for name, probe in probes.items():
        try:
            probe(name)
        except UserError as error:
            causes[name] = str(error)
    return causes


def require_tasks_and_models(study: Study, run_directory: Path) -> None:
    """Texts are not probed, so that a mistake elsewhere is reported before they are downloaded."""
    if causes := find_unavailable_inputs(study, run_directory, include_texts=False):
        (_, cause), *others = causes.items()
        suffix = f". Also unavailable: {', '.join(name for name, _ in others)}" if others else ""
        raise UserError(f"{cause}{suffix}. --skip-unavailable runs the rest of the study")


def _locate_task(task: str) -> None:
    TaskSource.parse(task).locate_files()


def _locate_text(source: str) -> None:
    resolve_source(split_source_options(source)[0])
