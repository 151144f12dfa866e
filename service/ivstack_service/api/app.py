"""The application, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from threading import Event, Thread

import anyio
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from ivstack_service import checking, ingest, isolation, scratch
from ivstack_service.api import datasets, exports, jobs, operations, page
from ivstack_service.api.access import Gate
from ivstack_service.api.context import Service
from ivstack_service.api.errors import PROBLEMS, handle_errors
from ivstack_service.api.lanes import Lanes
from ivstack_service.api.waiting import Waiting
from ivstack_worker.dispatch import make_celery
from ivstack_worker.settings import Settings
from ivstack_worker.store import Store
from ivstack_worker.store.datasets import bundled
from ivstack_worker.sweep import keep_sweeping


def create_app(settings: Settings) -> FastAPI:
    store = Store(settings)
    service = Service(store, make_celery(settings), Waiting(store.jobs), Lanes())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Each request to a frozen Redis holds a thread until its time-out.
        anyio.to_thread.current_default_thread_limiter().total_tokens = 256
        scratch.remove_leftovers()
        stop, loop = Event(), asyncio.get_running_loop()
        Thread(target=keep_sweeping, args=(store, service.celery, stop)).start()
        Thread(target=service.waiting.keep_listening, args=(loop, stop), daemon=True).start()
        try:
            await anyio.to_thread.run_sync(isolation.warm_up, [*ingest.MODULES, checking.__name__])
            bundled()
            yield
        finally:
            stop.set()

    app = FastAPIOffline(
        title="ivstack",
        summary="Instrumental-variable estimation by double machine learning.",
        version=version("ivstack"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        responses=PROBLEMS,
    )
    app.state.service = service
    # `Gate` checks the key; this only gives /docs its field for one.
    key_field = [Depends(HTTPBearer(auto_error=False))] if settings.api_keys else []
    for router in (datasets.router, jobs.router, exports.router, operations.metrics_router):
        app.include_router(router, dependencies=key_field)
    app.include_router(operations.router)
    app.include_router(page.router)
    app.add_middleware(Gate, settings=settings)
    handle_errors(app)
    return app
