"""A scripted model server on loopback that speaks Anthropic's, OpenAI's and Google's protocols."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    """Each request that offers tools takes the next of `steps`: a reply, or a (tool, arguments)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.refused, self.count = [], [], [], 0
        self.tokens = 10  # that it claims to have read
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        """It is the agents' proxy too, so that no other traffic leaves the machine."""
        self.server.refused.append(self.path)
        self.send_error(404)

    do_GET = do_HEAD = do_CONNECT

    def do_POST(self):
        server, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if not (write := next((w for end, w in _ENDS.items() if path.endswith(end)), None)):
            return self.do_CONNECT()
        step = "<state_snapshot>A summary.</state_snapshot>"
        if '"tools":[{' in body and server.steps:
            server.requests.append(body)
            step = server.steps.pop(0)
        server.count += 1
        events = write(step, f"{server.count:06}", server.tokens)
        self.send_response(200)
        is_stream = not path.endswith(":generateContent")
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = json.dumps(event)
            self.wfile.write((f"{name}data: {data}\n\n" if is_stream else data).encode())
        return None


def _anthropic(step, number, tokens):
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": tokens, "output_tokens": 5}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "stand-in"}
    stop = "end_turn" if isinstance(step, str) else "tool_use"
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step, number, tokens):
    if isinstance(step, str):
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": step}]
    else:
        namespace, _, name = step[0].rpartition(".")
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"name": name, "arguments": json.dumps(step[1])}
        item |= {"namespace": namespace} if namespace else {}
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _google(step, number, tokens):
    is_text = isinstance(step, str)
    part = {"text": step} if is_text else {"functionCall": {"name": step[0], "args": step[1]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}]


_ENDS = {"/messages": _anthropic, "/responses": _openai, "enerateContent": _google}
