"""A held request learns of its job's end in two ways. Each is tested with the other one off."""

import asyncio
from threading import Event, Thread

import pytest

from benchmarks.harness import wait_for
from ivstack_service.api import waiting
from ivstack_worker.settings import Settings
from ivstack_worker.store import Store
from tests.support import ENDLESS, inline, listeners


@pytest.mark.parametrize("announced", [True, False])
def test_a_held_request_is_released_when_its_job_ends(service, api, monkeypatch, announced):
    waiter = waiting.Waiting(Store(Settings(redis_url=service.redis_url)).jobs)
    id, stop = api.submit(inline(learners=ENDLESS)), Event()

    async def scenario():
        if announced:
            monkeypatch.setattr(waiting, "RECHECK", 3600)
            Thread(target=waiter.keep_listening, args=(asyncio.get_running_loop(), stop)).start()
            wait_for(lambda: listeners(service) == 2)
        held = [asyncio.create_task(waiter.until_ended("local", id, 3600)) for _ in range(3)]
        api.post(f"/jobs/{api.submit(inline())}/cancel")
        released, _ = await asyncio.wait(held, timeout=1)
        assert not released
        api.post(f"/jobs/{id}/cancel")
        await asyncio.wait_for(asyncio.gather(*held), 60)

    try:
        asyncio.run(scenario())
    finally:
        stop.set()
        api.delete(f"/jobs/{id}")
