"""Times pixie against ideals and against itself: uv run python benchmarks/targets.py [NAME ...]"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from measure import HERE, entry, median, print_table, rows, timed, write_project

sys.path.append(str(HERE.parent / "tests"))
from support.llm_server import LlmServer, Reply

PIXIE = [Path(sys.executable).with_name("pixie"), "test"]
ANTHROPIC_APP = """
import anthropic
client = anthropic.AsyncAnthropic()
async def run(text):
    messages = [{"role": "user", "content": text}]
    return (await client.messages.create(model="m", max_tokens=9, messages=messages)).content[0].text
"""
CALL_TIMER = """
import os, time, anthropic, httpx2
size, calls = int(os.environ["SIZE"]), int(os.environ["CALLS"])
reply = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [{"type": "text", "text": "ok"}]}
instant = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
client = anthropic.Anthropic(api_key="test", http_client=instant)
def run(text):
    started = time.perf_counter()
    for number in range(calls):
        messages = [{"role": "user", "content": f"{number} " + "word " * size}]
        client.messages.create(model="m", max_tokens=9, messages=messages)
    if text == "timed":
        open("seconds", "w").write(str((time.perf_counter() - started) / calls))
    return "ok"
if __name__ == "__main__":
    run("warm-up"), run("timed")
"""
FIRST_CHUNK_TIMER = """
import statistics, time, anthropic
client = anthropic.Anthropic()
def first_chunk():
    started = time.perf_counter()
    stream = client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "a " * 500}], stream=True)
    next(stream)
    return time.perf_counter() - started, list(stream)
def run(text):
    open("seconds", "w").write(str(statistics.median(first_chunk()[0] for _ in range(200))))
    return "ok"
if __name__ == "__main__":
    run("")
"""


def simple_entries(count):
    return [{"input_data": str(number), "expectation": "ok"} for number in range(count)]


def typical(command, folder, rounds=3, **env):
    return median([timed(command, folder, **env) for _ in range(rounds)])


def added_time(folder, mode, **env):
    """What pixie adds to the seconds that the app measures of itself."""
    seconds = []
    for command in ([sys.executable, "app.py"], [*PIXIE, "--llm", mode]):
        timed(command, folder, **env)
        seconds.append(float((folder / "seconds").read_text()))
    return f"{(seconds[1] - seconds[0]) * 1000:+.2f} ms on the SDK's own {seconds[0] * 1000:.2f} ms"


def importing(scratch):
    timer = "import time; started = time.perf_counter(); import pixie; print(time.perf_counter() - started)"
    taken = [float(subprocess.check_output([sys.executable, "-c", timer])) for _ in range(15)]
    yield "`import pixie`", f"{statistics.median(taken) * 1000:.1f} ms"


def off_mode(scratch):
    import pixie

    def empty(data=None, *, purpose, name, description=None, type=None): ...

    def lookup(key): ...

    async def fetch(key): ...

    wrapped, wrapped_fetch = (pixie.wrap(f, purpose="input", name="n") for f in (lookup, fetch))
    names = locals() | {"value": {"a": 1}, "wrap": pixie.wrap}

    def nanoseconds(statement):
        return min(timeit.repeat(statement, globals=names, number=200_000, repeat=7)) * 5000

    ratio = nanoseconds("wrap(value, purpose='output', name='n')") / nanoseconds(
        "empty(value, purpose='output', name='n')"
    )
    yield "Off: wrapping a value", f"{ratio:.1f}x an empty function"
    yield (
        "Off: a call through a wrapped function",
        f"+{nanoseconds('wrapped(1)') - nanoseconds('lookup(1)'):.0f} ns",
    )
    awaited = "for _ in {}(1).__await__(): pass"
    extra = nanoseconds(awaited.format("wrapped_fetch")) - nanoseconds(awaited.format("fetch"))
    yield "Off: the same, async", f"+{extra:.0f} ns"


def streaming(scratch):
    table = {"path": "table.jsonl", "key_map": {"q_ls": "document", "gt_ls": "expected"}}
    for source in ("JSONL", "a benchmark table"):
        taken = []
        for count in (10_000, 100_000):
            folder = scratch / f"{source}-{count}"
            if source == "JSONL":
                write_project(folder, "cases.jsonl")
                path, lines = folder / "pixie_qa/datasets/cases.jsonl", map(entry, rows(count))
            else:
                write_project(
                    folder, None, "async def run(text): return text", benchmark=table, evaluators=["Contains"]
                )
                path, lines = (
                    folder / "table.jsonl",
                    (row | {"expected": row["document"][:8]} for row in rows(count)),
                )
            with path.open("w") as file:
                file.writelines(json.dumps(line) + "\n" for line in lines)
            taken.append(typical(PIXIE, folder, 3 if count < 100_000 else 1))
        few, many = taken
        ratios = (
            f"{many.seconds / few.seconds:.1f}x the time and {many.megabytes / few.megabytes:.2f}x the memory"
        )
        yield (
            f"100,000 entries from {source}",
            f"{many.seconds:.1f} s, {many.megabytes:.0f} MB: {ratios} of 10,000",
        )


def waiting(scratch):
    apps = {
        "async": "import asyncio\nasync def run(text): return await asyncio.sleep(0.1, 'ok')",
        "blocking": "import time\ndef run(text): return time.sleep(0.1) or 'ok'",
    }
    for kind, app in apps.items():
        folder = write_project(scratch / kind, simple_entries(400), app)
        start_up = typical([*PIXIE, "--limit", "1"], folder, 5).seconds - 0.1
        for concurrency in (4, 64):
            ideal = -(-400 // concurrency) * 0.1
            taken = typical(
                [*PIXIE, "--concurrency", concurrency], folder, 1 if concurrency == 4 else 5
            ).seconds
            over = f"{(taken - start_up) / ideal - 1:+.1%} on the ideal {ideal:.1f} s, after {start_up:.2f} s of start-up"
            yield f"400 entries that wait 100 ms, {kind}, {concurrency} at a time", over


def replaying(scratch):
    llm = LlmServer()
    llm.answer = Reply("ok", before=lambda: time.sleep(1))
    folder = write_project(scratch / "llm", simple_entries(100), ANTHROPIC_APP)
    timed([*PIXIE, "--llm", "record", "--concurrency", "50"], folder, **llm.env)
    live, replayed = (
        timed(PIXIE, folder, **llm.env).seconds,
        typical([*PIXIE, "--llm", "replay"], folder).seconds,
    )
    llm.close()
    yield (
        "100 entries with a 1 s LLM call, replayed",
        f"{replayed:.1f} s: {live / replayed:.0f}x the live run",
    )


def replayed_call(scratch):
    entries = [{"input_data": text, "expectation": "ok"} for text in ("warm-up", "timed")]
    for calls, kilobytes in ((10, 1), (10_000, 1), (100, 100)):
        folder = write_project(scratch / f"calls-{calls}", entries, CALL_TIMER, concurrency=1)
        env = {"SIZE": str(kilobytes * 200), "CALLS": str(calls)}
        timed([*PIXIE, "--llm", "record"], folder, **env)
        yield f"A replayed call of {kilobytes} KB, among {calls:,}", added_time(folder, "replay", **env)


def first_chunk(scratch):
    llm = LlmServer()
    llm.answer = "ok"
    folder = write_project(scratch / "stream", simple_entries(1), FIRST_CHUNK_TIMER)
    yield "A stream's first chunk, while recording", added_time(folder, "record", **llm.env)
    llm.close()


def workers(scratch):
    app = "def run(text): return sum(n * n for n in range(8_000_000)) and 'ok'"
    folder = write_project(scratch / "cpu", simple_entries(80), app)
    alone, two = timed(PIXIE, folder).seconds, timed([*PIXIE, "--workers", "2"], folder).seconds
    yield "80 CPU-bound entries on `--workers 2`", f"{two:.1f} s: {alone / two:.2f}x the speed of one process"


def main():
    measures = [importing, off_mode, streaming, waiting, replaying, replayed_call, first_chunk, workers]
    chosen = [measure for measure in measures if measure.__name__ in sys.argv[1:]] or measures
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["What", "Measured"], (line for measure in chosen for line in measure(Path(scratch))))


if __name__ == "__main__":
    main()
