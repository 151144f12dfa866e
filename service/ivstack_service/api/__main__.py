"""Serve the API on a listening socket that the launcher hands down: `python -m ... FD`."""

import socket
import sys

import uvicorn

from ivstack_service.api.app import create_app
from ivstack_worker.logs import configure_logs
from ivstack_worker.settings import Settings

configure_logs()
config = uvicorn.Config(
    create_app(Settings()), log_config=None, access_log=False, timeout_graceful_shutdown=1
)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
