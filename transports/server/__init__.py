"""One ASGI app that serves a store over a websocket and HTTP. Start at `asgi.py`."""
