"""The code in a bundle: lugha's own inference modules, a script that calls them, and their requirements."""

import compileall
import shutil
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from py_compile import PycInvalidationMode

from finetune.inference.loading import BUNDLE_SCRIPT
from finetune.settings import FinetuneSettings

# What `finetune.inference` imports to run an ONNX model. A test runs a bundle with nothing else.
_SOURCE_PATTERNS = {
    "finetune": (
        *("__init__.py", "normalization.py", "registry.py", "settings.py", "inference/*.py"),
        *("vocabulary/__init__.py", "vocabulary/settings.py", "vocabulary/selectors/__init__.py"),
    ),
    "lugha_core": (
        "*.py",
        "datasets/catalog.json",
        *(f"{name}/**/*.py" for name in ("datasets", "io", "runs", "tasks", "text", "tokenization")),
    ),
}
REQUIREMENTS = (
    *("chardet", "loky", "msgspec", "numpy", "onnxruntime", "psutil"),
    *("pyyaml", "regex", "tokenizers", "xopen", "xxhash"),
)
_SCRIPT = '''"""Labels text with the model in this directory. See README.md, or run it with --help."""

import sys
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
sys.path.insert(0, str(BUNDLE / "src"))

from finetune.inference.file_prediction import run_bundle_script
from finetune.inference.predictor import Predictor

__all__ = ["BUNDLE", "Predictor"]

if __name__ == "__main__":
    run_bundle_script(BUNDLE)
'''


def write_runtime(directory: Path, member_settings: list[FinetuneSettings]) -> None:
    for package, patterns in _SOURCE_PATTERNS.items():
        root = Path(str(files(package)))
        for source in (path for pattern in patterns for path in root.glob(pattern) if path.name != "torch_model.py"):
            (target := directory / "src" / package / source.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    # On a read-only file system, Python would otherwise compile the modules at every start.
    compileall.compile_dir(directory, quiet=1, stripdir=directory, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    (directory / BUNDLE_SCRIPT).write_text(_SCRIPT, encoding="utf-8")
    names = [*REQUIREMENTS, *["emoji"] * any("emoji" in settings.normalise for settings in member_settings)]
    lines = [f"{name}=={version(name)}\n" for name in sorted(names)]
    (directory / "requirements.txt").write_text("".join(lines), encoding="utf-8")
