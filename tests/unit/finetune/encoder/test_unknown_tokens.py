import pytest
from helpers import SAMPLE, run_finetune, write_file

from lugha_core.errors import UserError


@pytest.fixture
def ethiopic_task(tmp_path):
    for split in ("train", "dev", "test"):
        rows = [line.rsplit(maxsplit=1) for line in (SAMPLE / f"pos/{split}.txt").read_text().split("\n")]
        table = {code: 0x1200 + code - ord("A") for code in range(ord("A"), ord("z") + 1)}
        lines = [f"{row[0].translate(table)} {row[1]}" if row else "" for row in rows]
        write_file(tmp_path / f"task/{split}.txt", "\n".join(lines))
    return str(tmp_path / "task")


def test_own_encoder_is_refused_for_an_unknown_script(encoder, ethiopic_task, tmp_path):
    with pytest.raises(UserError, match=r"maps \d+% of the training tokens of .*task to \[UNK\]"):
        run_finetune(encoder, ethiopic_task, tmp_path / "out", epochs=1)


def test_unknown_characters_are_named_by_frequency(encoder, tmp_path, caplog):
    run_finetune(encoder, str(SAMPLE / "pos"), tmp_path / "clean", epochs=1)
    assert "lacks characters" not in caplog.text
    for split in ("train", "dev", "test"):
        text = (SAMPLE / f"pos/{split}.txt").read_text()
        text = text.replace("ku", "ƙu".encode().decode("gbk")).replace("\nna ", "\n蓷 ", 1)
        write_file(tmp_path / f"task/{split}.txt", text)
    run_finetune(encoder, str(tmp_path / "task"), tmp_path / "out", epochs=1)
    assert "lacks characters such as '茩' (U+8329), '蓷' (U+84F7)." in caplog.text


def test_other_encoder_records_its_unknown_rate(tiny_xlm_roberta, ethiopic_task, tmp_path):
    summary = run_finetune(tiny_xlm_roberta, ethiopic_task, tmp_path / "out", epochs=1)
    assert summary["seeds"][0]["unknown_rate"] > 0.3
