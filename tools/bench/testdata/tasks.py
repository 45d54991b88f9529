"""tasks.py IDLE: so many tasks that wait for good, beside clients that make a task for each short request."""

import asyncio
import sys


async def idle(event):
    await event.wait()


async def client():
    while True:
        await asyncio.create_task(asyncio.sleep(0.02))


async def main():
    never = asyncio.Event()
    tasks = [asyncio.create_task(idle(never)) for _ in range(int(sys.argv[1]))]
    tasks += [asyncio.create_task(client()) for _ in range(16)]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await never.wait()


asyncio.run(main())
