import pytest

from pixie.llm import reading
from pixie.llm.faults import FaultError, FaultyCalls, damaged
from pixie.llm.providers.registry import route_of
from pixie.llm.recordings import RecordingMissError
from pixie.model.faults import LlmFault
from support import llm_server

SAID = llm_server.Reply("Let me look.", [("find", {"city": "Oslo"})])
CALL = {"name": "find", "args": {"city": "Oslo"}}
USE = {"toolUseId": "1", "name": "find"}
GEMINI = {
    "candidates": [{"content": {"parts": [{"text": "Hi"}, {"functionCall": CALL}]}, "finishReason": "STOP"}]
}
OLLAMA = {
    "message": {"content": "Hi", "tool_calls": [{"function": {"name": "find", "arguments": CALL["args"]}}]},
    "done": True,
}
BEDROCK = {
    "output": {"message": {"role": "assistant", "content": [{"toolUse": USE | {"input": CALL["args"]}}]}}
}
BEDROCK_EVENTS = {
    "contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": USE}},
    "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"city": "Oslo"}'}}},
    "messageStop": {"stopReason": "tool_use"},
}


def request(text="Hi", path="/v1/messages"):
    body = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": text}]}
    return {"method": "POST", "path": path, "body": body | {"input": text, "contents": []}, "options": {}}


def replies():
    wholes = {"/models/m:generateContent": GEMINI, "/api/chat": OLLAMA, "/model/m/converse": BEDROCK}
    for path in ("/v1/messages", "/v1/chat/completions", "/v1/responses"):
        wholes[path], events = llm_server._APIS[path.rpartition("/")[2]]({"model": "m"}, SAID)
        yield path, {"events": [{"data": event} for event in events if isinstance(event, dict | str)]}
    events = [{"event": name, "data": data} for name, data in BEDROCK_EVENTS.items()]
    yield "/model/m/converse-stream", {"events": events, "framing": "aws"}
    yield from ((path, {"json": whole}) for path, whole in wholes.items())


@pytest.mark.parametrize(("path", "reply"), list(replies()))
def test_each_providers_reply_is_damaged_in_its_own_format(path, reply):
    route, reply = route_of(request(path=path)), reply | {"status": 200}
    assert [call["arguments"] for call in reading.read_reply(route, reply).tool_calls] == [CALL["args"]]

    empty = reading.read_reply(route, damaged("empty_reply", reply))
    assert (empty.error, empty.tool_calls) == (None, [])
    assert not any(message["content"] for message in empty.answer.messages)

    [broken] = reading.read_reply(route, damaged("broken_tool_arguments", reply)).tool_calls
    assert (broken["name"], broken["arguments"]) in (("find", {}), ("find", '{"city": "Oslo"'))
    assert "connection was cut" in reading.read_reply(route, damaged("cut_stream", reply)).error


def test_a_fault_that_would_change_nothing_is_an_error():
    with pytest.raises(FaultError, match="no tool call"):
        damaged(
            "broken_tool_arguments", {"status": 200, "json": {"content": [{"type": "text", "text": "Hi"}]}}
        )


class Recorded:
    mode = "replay"

    def __init__(self, *texts):
        self.left = list(texts)

    def find(self, asked, server):
        if (text := asked["body"]["input"]) not in self.left:
            raise RecordingMissError(text)
        self.left.remove(text)
        return {"status": 200, "text": text}


def test_only_the_named_call_fails_and_an_app_may_start_over():
    calls = FaultyCalls(LlmFault(kind="rate_limit", call=2, times=2), Recorded("a", "b"), None)
    assert calls.unused_error() is not None
    assert [calls.find(request(text))["status"] for text in "ababab"] == [200, 429, 200, 429, 200, 200]
    assert calls.unused_error() is None
    with pytest.raises(RecordingMissError):
        calls.find(request("c"))
