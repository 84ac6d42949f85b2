"""When the report of a thread that has closed stays."""

import pytest

from bridge.workspace.neighbours import ConfinedWriters, Neighbours


def at_work(folder, root, **more):
    thread = Neighbours(folder, [str(folder / root)])
    thread.report(busy_until=1.0, **more)
    return thread


def test_threads_that_come_and_go_leave_no_reports(tmp_path):
    elsewhere = at_work(tmp_path, "other")
    for _ in range(3):
        at_work(tmp_path, "project").close()
    assert len(list(tmp_path.iterdir())) == 2
    elsewhere.close()
    assert not list(tmp_path.iterdir())


def test_a_report_stays_for_a_thread_in_the_same_project(tmp_path):
    neighbour = at_work(tmp_path, "project/part")
    at_work(tmp_path, "project").close()
    assert [report.roots for report in neighbour.others()] == [[str(tmp_path / "project")]]
    neighbour.close()


@pytest.mark.parametrize("left", [{"placeholders": ["a"]}, {"confined": ConfinedWriters(["a"], {}, 1.0)}])
def test_a_report_stays_while_there_is_something_to_clear_up(tmp_path, left):
    at_work(tmp_path, "project", **left).close()
    assert len(Neighbours(tmp_path, [str(tmp_path / "project")]).others()) == 1
