"""`pixie.run` and `pixie.run_async`, in this process."""

import asyncio
import importlib
import inspect
import os
import signal
import subprocess
import sys
import threading

import pytest

import pixie
from pixie.api.run_datasets import Options
from pixie.cli.running import test as test_command
from pixie.errors import UsageError
from pixie.settings import Settings
from support.apps import entry
from support.project import Project, environment, finish, wait_until

WAITING_APP = """
import asyncio, pathlib
HERE = pathlib.Path(__file__).parent
class App:
    async def run(self, text):
        if text == "wait":
            (HERE / "waiting").touch()
            await asyncio.sleep(1000)
        return text
    def teardown(self):
        (HERE / "torn down").touch()
"""


def saying(project, word):
    """A project whose answer comes through modules with the same names as in every other."""
    project.write("shop/words.py", f"WORD = {word!r}")
    project.app("import os, time\nfrom shop import words")
    project.write(
        "pixie_qa/go.py",
        "from app import *\ndef run(_): time.sleep(0.02); return [words.WORD, os.getenv('SHOP')]",
    )
    project.write(".env", f"SHOP={word}")
    project.dataset([entry("a", [word, word])], runnable="pixie_qa/go.py:run")
    return project.root


def waiting(project):
    project.app(WAITING_APP)
    project.dataset([entry("a"), entry("wait"), entry("b")], runnable="app.py:App", concurrency=1)


def test_the_result_tells_each_outcome(project, capsys):
    project.app("""
def run(text):
    print("noise")
    pixie.wrap(len(text), purpose="state", name="size")
    return 1 / 0 if text == "crash" else text
""")
    project.dataset([entry("ok"), entry("bad", "good"), entry("crash")])
    result = pixie.run(project.root)
    assert (result.exit_code, result.passed, bool(result), result.errors) == (1, False, False, [])
    assert [one.status for one in result.entries] == ["passed", "failed", "app_error"]
    assert result.counts == {"passed": 1, "failed": 1, "pending": 0, "app_error": 1, "mechanical_error": 0}
    bad = result.entry("bad")
    assert (bad.scores, bad.output(), bad.output("size")) == ({"ExactMatch": 0}, "bad", 3)
    assert (bad.input_data, bad.expectation) == ("bad", "good")
    assert result.entry("crash").errors[0]["type"] == "ZeroDivisionError"
    assert result.results_dir == project.runs()[0]
    assert "1 passed, 1 failed, 1 app error; exit code 1" in repr(result)
    with pytest.raises(AssertionError, match=r'(?s)expected +"good".*actual +"bad"'):
        result.assert_passed()
    assert capsys.readouterr() == ("", "")


def test_options_and_paths(project, monkeypatch, tmp_path, capsys):
    project.app("def run(text): return text")
    path = project.dataset([entry("a", tags=["smoke"]), entry("b", "c")])
    project.dataset([entry("z")], "other.json")
    result = pixie.run(path, tags="smoke", repeat=2, junit=tmp_path / "junit.xml", verbose=True)
    assert result and [(one.id, len(one.trials)) for one in result.entries] == [("a", 2)]
    assert "testcase" in (tmp_path / "junit.xml").read_text() and "1 passed" in capsys.readouterr().out
    assert pixie.run("other", project=project.root).counts["passed"] == 1
    monkeypatch.chdir(project.root)
    assert pixie.run(min_pass_rate=0.6)
    assert [one.id for one in pixie.run(last_failed=True).entries] == ["b"]
    assert pixie.run("other", workers=1)


def test_it_takes_every_setting_and_option_of_the_command():
    of_the_terminal = {"paths", "as_json", "open_html", "keep", "tag", "watch", "variant"}
    wanted = {*Settings.model_fields, *inspect.signature(test_command.command).parameters} - of_the_terminal
    assert wanted <= Options.__annotations__.keys()


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        (None, {"concurency": 2}, "Did you mean 'concurrency'"),
        (None, {"concurrency": 0}, "0 cannot be used"),
        (None, {"limit": -1}, "limit"),
        (None, {"keyword": "nothing like it"}, "nothing to run"),
        ("mian", {}, "Did you mean 'main'"),
        ([], {}, "nothing to run"),
    ],
)
def test_a_run_that_cannot_start_raises_with_its_fix(project, path, options, message):
    with pytest.raises(UsageError, match=message):
        pixie.run(path, project=saying(project, "one"), **options)


def test_the_process_is_left_as_it_was(project):
    def state():
        handlers = signal.getsignal(signal.SIGINT), sys.stdout, sys.stderr, os._exit
        return dict(os.environ), list(sys.path), os.getcwd(), handlers

    before, threads = state(), set(threading.enumerate())
    saying(project, "one")
    project.app(
        "import os, sys, time\nfrom shop import words\nos.chdir(os.path.dirname(__file__))\nsys.path.append('x')"
    )
    pixie.run(project.root, llm="replay").assert_passed()
    assert state() == before
    assert not {"app", "shop", "shop.words", "pixie_qa", "pixie_qa.go"} & sys.modules.keys()
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_each_run_sees_the_files_as_they_are(project, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for word in ("one", "two", "six"):
        pixie.run(saying(project, word)).assert_passed()


def test_the_callers_modules_are_shared_until_edited_and_never_with_another_project(
    project, monkeypatch, tmp_path
):
    monkeypatch.syspath_prepend(saying(project, "one"))
    words = importlib.import_module("shop.words")
    try:
        words.WORD = "patched"
        assert pixie.run(project.root).entry("a").output()[0] == "patched"
        pixie.run(saying(Project(tmp_path / "other"), "two")).assert_passed()
        pixie.run(saying(project, "edited")).assert_passed()
        assert sys.modules["shop.words"] is words and words.WORD == "patched"
    finally:
        del sys.modules["shop"], sys.modules["shop.words"]


def test_runs_at_once_in_a_running_loop_do_not_mix(tmp_path):
    roots = [saying(Project(tmp_path / word), word) for word in ("one", "two", "six")]

    async def main():
        return [pixie.run(roots[0]), *await asyncio.gather(*map(pixie.run_async, roots))]

    assert [result.entry("a").output()[0] for result in asyncio.run(main())] == ["one", "one", "two", "six"]
    assert [result.exit_code for result in asyncio.run(main())] == [0] * 4


def test_secrets_from_dotenv_are_not_in_the_result(project):
    project.write(".env", "SHOP_API_KEY=k3y-0f-the-5hop-1234")
    project.app("""
import os
class App:
    def run(self, _): return os.environ["SHOP_API_KEY"]
    def teardown(self): raise ValueError(os.environ["SHOP_API_KEY"])
""")
    project.dataset([entry("a")], runnable="app.py:App")
    result = pixie.run(project.root)
    assert (result.exit_code, result.errors[0]["dataset"]) == (2, "main")
    assert (
        "k3y" not in f"{result} {result.errors} {result.entry('a').output()} {result.entry('a').evaluations}"
    )


def test_a_run_inside_a_run_is_an_error_and_no_deadlock(project):
    project.app("def run(text): return pixie.run().exit_code")
    project.dataset([entry("a")])
    assert "inside another" in pixie.run(project.root).entry("a").errors[0]["message"]


def test_cancelling_tears_down_and_keeps_what_finished(project):
    waiting(project)

    async def main():
        task = asyncio.create_task(pixie.run_async(project.root))
        await asyncio.to_thread(wait_until, (project.root / "waiting").exists)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert (project.root / "torn down").exists()
    assert [folder.name for folder in project.runs()[0].glob("*/entry-*")] == ["entry-0"]
    assert pixie.run(project.root, keyword="b")


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_tears_down_and_reaches_the_caller(project):
    waiting(project)
    script = """
import os, pixie, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try: pixie.run()
except KeyboardInterrupt as stop: print(os.path.exists("torn down"), *stop.__notes__)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    process = subprocess.Popen([sys.executable, "-c", script], cwd=project.root, env=environment(), **pipes)
    wait_until((project.root / "waiting").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).stdout == f"True The entries that finished are in {project.runs()[0]}\n"
