"""Runs an ASGI app for python.mjs: settings in argv, JSON Lines on stdout."""

import base64
import json
import os
import socket
import sys
import threading

import uvicorn
from fastapi import Request
from fastapi.responses import JSONResponse

settings = json.loads(sys.argv[1])


def serve_app(app):
    """Reports the URL, then every request, until stdin closes."""
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _print_message({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"})
    config = uvicorn.Config(
        _wrap_with_recorder(app), log_level="warning", lifespan="off", ws="none", timeout_keep_alive=600
    )
    uvicorn.Server(config).run(sockets=[listener])


async def echo_request(request: Request):
    """Returns the content that every seller sells, with the method and body of `request`."""
    body = (await request.body()).decode(errors="replace")
    return JSONResponse({"content": "paid content", "method": request.method, "body": body})


def _wrap_with_recorder(app):
    async def record_request(scope, receive, send):
        request = Request(scope, receive)
        body = await request.body()
        url = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        record = {"method": request.method, "url": url, "headers": dict(request.headers)}
        _print_message({"request": {**record, "body": base64.b64encode(body).decode()}})
        unread = [{"type": "http.request", "body": body}]

        async def replay_body():
            return unread.pop() if unread else await receive()

        await app(scope, replay_body, send)

    return record_request


def _print_message(message):
    print(json.dumps(message), flush=True)


def _exit_with_parent():
    sys.stdin.read()
    os._exit(0)
