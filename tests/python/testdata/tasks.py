"""Tasks that wait. Each case says on stderr what it has seen of itself."""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
import types

SECONDS = 2


def say(*words):
    sys.stderr.write(" ".join(map(str, words)) + "\n")


def chain_of(awaited):
    """Returns the frames from a coroutine on, as the interpreter links them."""
    frames = []
    while awaited is not None:
        for prefix, link in ("cr", "cr_await"), ("ag", "ag_await"), ("gi", "gi_yieldfrom"):
            if hasattr(awaited, link):
                frame, awaited = getattr(awaited, prefix + "_frame"), getattr(awaited, link)
                code = frame.f_code
                frames.append(f"{getattr(code, 'co_qualname', code.co_name)} ({os.path.basename(code.co_filename)}):{frame.f_lineno}")
                break
        else:
            if type(awaited).__name__ not in ("async_generator_asend", "coroutine_wrapper"):
                return frames + ["[opaque awaitable]:0"] * (type(awaited).__name__ != "FutureIter")
            awaited = gc.get_referents(awaited)[0]
    return frames


async def timed(wait, *args):
    began = time.monotonic_ns()
    await wait(*args)
    say("waited", wait.__name__, time.monotonic_ns() - began)


async def on_sleep():
    await asyncio.sleep(SECONDS)


async def on_lock(lock):
    async with lock:
        pass


async def on_queue(queue):
    await queue.get()


async def on_event(event):
    await event.wait()


async def on_network(end):
    reader, writer = await asyncio.open_connection(sock=end)
    await reader.read()
    writer.close()


async def on_task(task):
    await task


async def on_gather(task):
    await asyncio.gather(task)


async def on_thread(event):
    await asyncio.to_thread(event.wait)


async def feed(event):
    await event.wait()
    yield


async def on_generator(event):
    async for _ in feed(event):
        pass


class Ticket:
    def __init__(self, future):
        self.future = future

    async def redeem(self):
        await self.future

    def __await__(self):
        return self.redeem().__await__()


@types.coroutine
def delegate(future):
    yield from Ticket(future).__await__()


async def on_future(future):
    await delegate(future)


@types.coroutine
def yield_in_loop(future):
    # The loop's generator is on top of the stack, and is not awaited.
    for each in (f for f in [future]):
        each._asyncio_future_blocking = True
        yield each


async def on_yield(future):
    await yield_in_loop(future)


class Opaque:
    def __init__(self, future):
        self.steps = iter(future)

    def __await__(self):
        return self

    def __next__(self):
        return next(self.steps)


async def on_opaque(future):
    await Opaque(future)


async def idle(event):
    await event.wait()


class Subtask(asyncio.Task):
    pass


async def waits():
    lock, queue, event, flag = asyncio.Lock(), asyncio.Queue(), asyncio.Event(), threading.Event()
    future, other, pairs = asyncio.Future(), Subtask(idle(event)), [socket.socketpair() for _ in range(4)]
    await lock.acquire()
    tasks = []
    for _, end in pairs:
        for call in (
            [on_sleep], [on_lock, lock], [on_queue, queue], [on_event, event], [on_network, end], [on_task, other], [on_gather, other],
            [on_thread, flag], [on_generator, event], [on_future, future], [on_yield, future], [on_opaque, future],
        ):
            tasks.append((Subtask if len(tasks) % 5 == 0 else asyncio.create_task)(timed(*call)))
    await asyncio.sleep(SECONDS / 2)
    for chain in {";".join(chain_of(task.get_coro())) for task in tasks}:
        say("chain", chain)
    await asyncio.sleep(SECONDS / 2)
    lock.release(), event.set(), flag.set(), future.set_result(None)
    for end, _ in pairs:
        queue.put_nowait(None), end.close()
    await asyncio.wait(tasks)


async def crowd(size):
    """Begins its waits when stdin is closed."""
    never = asyncio.Event()
    held = [asyncio.create_task(idle(never)) for _ in range(int(size))]
    await asyncio.sleep(0)
    print("ready", len(held), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await asyncio.gather(*(timed(on_sleep) for _ in range(4)))
    os._exit(0)


async def in_thread():
    thread = threading.Thread(target=asyncio.run, args=[waits()])
    thread.start()
    thread.join()


async def blocked():
    tasks = [asyncio.create_task(timed(asyncio.sleep, 0)) for _ in range(4)]
    await asyncio.sleep(0)
    time.sleep(SECONDS)
    await asyncio.wait(tasks)


async def short():
    """Serves each request in a task that lives for a few looks."""
    waited = 0

    async def query(seconds):
        nonlocal waited
        began = time.monotonic_ns()
        await asyncio.sleep(seconds)
        waited += time.monotonic_ns() - began

    async def client(seconds):
        while time.monotonic() < end:
            await asyncio.create_task(query(seconds))
            await asyncio.sleep(seconds)

    end = time.monotonic() + SECONDS
    await asyncio.gather(*(client(0.005 + i / 1000) for i in range(40)))
    say("waited query", waited)


async def churn():
    """Makes and frees functions, coroutines and tasks that are alike, so that each gets the address of another."""
    source = "async def inner_N(): await sleep(0)\nasync def middle_N(): await inner_N()\nasync def outer_N():\n for _ in range(20): await middle_N()"

    async def again(number):
        while time.monotonic() < end:
            names, number = {"sleep": asyncio.sleep}, (number + 7) % 1000
            exec(compile(source.replace("N", f"{number:03}"), "made.py", "exec"), names)
            await asyncio.create_task(names[f"outer_{number:03}"]())
            names.clear()

    end = time.monotonic() + SECONDS
    await asyncio.gather(*map(again, range(6)))


async def foreign():
    await asyncio.tasks._PyTask(on_sleep())


asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
