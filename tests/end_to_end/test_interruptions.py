import os
import signal

import stapes
from end_to_end.commands import document, started, wait_for, wait_until_gone


def test_resume_ends_where_an_unbroken_search_did(
    finished, home, recordings, config_file, tmp_path
):
    def measured():
        return [c for c in stapes.candidates(search_id, home=tmp_path) if c.state == "measured"]

    def kill_a_worker_and_then_everything(process):
        next(c for c in process.children() if "worker" in " ".join(c.cmdline())).kill()
        wait_for(lambda: len(measured()) >= 4)
        process.kill()

    def press_ctrl_c(process):
        os.killpg(process.pid, signal.SIGINT)
        assert f"stapes resume {search_id}" in process.communicate()[1]
        assert process.returncode == 130

    def cancel(process):
        stapes.cancel(search_id, home=tmp_path)
        assert "cancelled" in process.communicate()[1]
        assert process.returncode == 1

    arguments = ["search", recordings, "--config", config_file]
    for count, interrupt in [
        (2, kill_a_worker_and_then_everything),
        (8, press_ctrl_c),
        (13, cancel),
    ]:
        with started("stapes", *arguments, "--home", tmp_path, "--workers", 1) as process:
            search_id = wait_for(lambda: stapes.list_searches(home=tmp_path))[0].id
            wait_for(lambda count=count: len(measured()) >= count)
            children, before = process.children(recursive=True), measured()
            assert children
            interrupt(process)
            wait_until_gone(children)
        assert all(candidate in measured() for candidate in before)
        assert stapes.show(search_id, home=tmp_path).state in ("queued", "cancelled")
        arguments = ["resume", search_id]

    resumed = document(*arguments, "--home", tmp_path, "--workers", 2)
    for key in ("state", "counts", "front", "picks"):
        assert resumed[key] == finished[key]
    assert stapes.candidates(search_id, home=tmp_path) == stapes.candidates(
        finished["id"], home=home
    )
