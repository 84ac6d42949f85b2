"""A session's folder: its record, its stored texts, a torn transcript, and what a fork takes along."""

import json
import subprocess
import sys
import uuid

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.rpi.transcripts import torn_bytes
from bridge.store import fork
from bridge.store.folder import SessionFolder
from bridge.store.record import read_record
from tests.support.home import write
from tests.support.tools import ROOT


@pytest.fixture
def folder(tmp_path):
    return anyio.run(SessionFolder.create, tmp_path / "sessions", str(tmp_path))


def test_processes_that_save_at_once_keep_each_others_fields(folder):
    script = (
        "import sys, pathlib; from bridge.store.record import *\n"
        "folder, name = pathlib.Path(sys.argv[1]), sys.argv[2]\n"
        "for number in range(150):\n"
        "    assert getattr(read_record(folder), name) == (str(number - 1) if number else None)\n"
        "    merge_record(folder, Record(), {name: str(number)})"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, folder.path, name], cwd=ROOT) for name in ("title", "model")
    ]
    assert [writer.wait() for writer in writers] == [0, 0]
    record = read_record(folder.path)
    assert (record.title, record.model) == ("149", "149")


def test_costs_that_are_added_at_once_all_count(folder):
    async def add():
        await folder.save_if_possible(cost=folder.record.cost + 1)

    async def add_many():
        async with anyio.create_task_group() as tasks:
            for _ in range(50):
                tasks.start_soon(add)
                await anyio.lowlevel.checkpoint()

    anyio.run(add_many)
    assert (folder.record.cost, read_record(folder.path).cost) == (50, 50)


def test_a_failed_save_is_reported_once_and_made_up_for(folder):
    reports = []
    folder.on_unsaved = reports.append

    async def scenario():
        (folder.path / "record.json").mkdir()
        await folder.save_if_possible(cost=1.0)
        await folder.save_if_possible(mode="plan")
        with pytest.raises(OSError, match=r"record\.json"):
            await folder.save(model="a/b")
        assert (folder.record.cost, folder.record.model, len(reports)) == (1, None, 1)
        (folder.path / "record.json").rmdir()
        await folder.save(title="t")

    anyio.run(scenario)
    record = read_record(folder.path)
    assert (record.cost, record.mode, record.model, record.title) == (1, "plan", None, "t")


@pytest.mark.parametrize("later", ['{"version": 2, "new": 1}', '{"version": 2, "cost": {"usd": 1}}'])
def test_a_later_record_is_never_replaced_and_choices_hold_in_memory(folder, later):
    file = write(folder.path / "record.json", later)

    async def scenario():
        await folder.save(model="a/b")
        await folder.save_if_possible(mode="plan")

    anyio.run(scenario)
    assert (file.read_text(), folder.record.model, folder.record.mode) == (later, "a/b", "plan")


def test_a_text_comes_back_exactly(folder):
    @given(st.text(st.characters(exclude_categories=())))
    def check(text):
        assert folder.load_text(folder.keep_text(text)) == text

    check()


def test_a_text_is_stored_once_compressed_and_checked(folder):
    text = "line\r\n" * 100_000
    (key,) = {folder.keep_text(text), folder.keep_text(text)}
    (file,) = (folder.path / "texts").iterdir()
    assert file.stat().st_size < len(text) / 20
    file.write_bytes(b"damaged")
    assert [folder.load_text(each) for each in (key, "../record.json", "", "0" * 32)] == [None] * 4
    assert folder.load_text(folder.keep_text(text)) == text


def test_every_cut_of_a_text_is_mended_to_its_whole_characters(tmp_path):
    data = "aé你😀你éa\n".encode()
    for end in range(len(data) + 1):
        torn = torn_bytes(write(tmp_path / "t", data[:end]))
        assert data[: end - torn].decode() == data[:end].decode(errors="ignore")


def test_a_fork_names_its_own_files_but_leaves_signed_thinking_alone(tmp_path):
    old, new = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
    for name in ("logs/a", "texts/b", "--project--/c", ".scratch/d"):
        write(tmp_path / old / name, name)
    line = {"parent": old, "thinking": f'"/{old}/logs/a', "text": f"/{old}/logs/a C:\\{old}\\texts\\b"}
    transcript = write(tmp_path / "copy" / "t", json.dumps(line, separators=(",", ":")))
    fork._take_files(tmp_path / old, tmp_path / "copy", transcript, new)
    assert json.loads(transcript.read_text()) == line | {"text": line["text"].replace(old, new)}
    assert sorted(file.read_text() for file in (tmp_path / "copy").glob("*/*")) == ["logs/a", "texts/b"]
