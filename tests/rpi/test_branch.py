import json

from bridge.prompt.blocks import as_note, without_notes
from bridge.rpi.branch import only_branch

PICTURE = {"type": "image", "data": "AA=="}


def text(words):
    return {"type": "text", "text": words}


def test_a_branch_loses_its_notes_and_stays_one_chain(tmp_path):
    note = as_note("A job has ended.")
    prompts = [
        ("a", None, f"{note}\nfirst"),
        ("undone", "a", "taken back"),
        ("b", "a", note),
        ("c", "b", [text(note), PICTURE]),
        ("d", "c", [text(f"{note}\nhalf a pair \ud83d"), text(note)]),
    ]
    lines = [
        {"kind": "entry", "id": name, "parentId": parent, "message": {"role": "user", "content": content}}
        for name, parent, content in prompts
    ]
    transcript = tmp_path / "a.jsonl"
    transcript.write_text("\n".join(map(json.dumps, [{"kind": "header"}, *lines])))
    (tmp_path / "a.jsonl.progress.jsonl").write_text("progress")

    copy = only_branch(transcript, "d", without_notes, tmp_path / "spare")
    _, *entries = map(json.loads, copy.read_bytes().splitlines())
    assert [(each["seq"], each["id"], each["parentId"], each["message"]["content"]) for each in entries] == [
        (1, "a", None, "first"),
        (2, "c", "a", [PICTURE]),
        (3, "d", "c", [text("half a pair \ufffd"), text(note)]),
    ]
    assert copy.with_name("a.jsonl.progress.jsonl").read_text() == "progress"
