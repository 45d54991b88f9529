"""Runs one known chain of calls for some seconds of CPU time: chains.py CASE [SECONDS]."""
import sys
import time

limit = float(sys.argv[2]) if len(sys.argv) > 2 else 0.6


def time_left():
    return time.process_time() < limit


def spin(rounds=20000):
    total = 0
    for i in range(rounds):
        total += i * i  # the hot line
    return total


class Ledger:
    def __init__(self):
        self.total = spin()

    def post(self):
        return spin() + 1


def method():
    ledger = Ledger()
    while time_left():
        ledger.post()


def construct():
    while time_left():
        Ledger()


def squeeze():
    import os
    import zlib
    data = os.urandom(1 << 10).hex().encode() * 512
    while time_left():
        zlib.compress(data, 9)


def weigh(item):
    return spin(5000) + item


def callback():
    while time_left():
        sorted(range(20), key=weigh)


def compare(a, b):
    return spin(5000) * 0 + a[0] - b[0]


def foreign():
    import ctypes
    pointer = ctypes.POINTER(ctypes.c_int)
    wrapped = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare)
    numbers = (ctypes.c_int * 16)()
    while time_left():
        ctypes.CDLL(None).qsort(numbers, len(numbers), 4, wrapped)


def produce():
    while time_left():
        yield spin()


def relay():
    yield from produce()


def generator():
    for _ in relay():
        pass


def count():
    for i in range(200000):
        yield i


def brief():
    """Enters and leaves the interpreter's loop all the time."""
    while time_left():
        sum(count())


async def fetch():
    import asyncio
    await asyncio.sleep(0)
    return spin(100000)


async def serve():
    while time_left():
        await fetch()


def coroutine():
    import asyncio
    asyncio.run(serve())


def fail():
    raise ValueError(spin(3000))


def exception():
    while time_left():
        try:
            fail()
        except ValueError:
            pass


def left():
    while time_left():
        spin()


def right():
    while time_left():
        spin()


def threads():
    """Two threads take turns with the GIL, and a third compresses without it."""
    import threading
    all = [threading.Thread(target=target) for target in (left, right, squeeze)]
    for thread in all:
        thread.start()
    for thread in all:
        thread.join()


def descend(depth):
    return descend(depth - 1) + 1 if depth > 1 else left() or 0


def deep():
    descend(700)


def abyss():
    sys.setrecursionlimit(10000)
    descend(5000)


def even():
    spin(3000)


def odd():
    spin(3000)


def churn():
    """Each function is dropped before the next is made, and so is likely to get its address."""
    turn = 0
    while time_left():
        turn += 1
        number = 100000 + turn
        # One turn in two differs from the last only in its function's name, and the others only in its file's.
        name, file = (f"made{number}", "made000000.py") if turn % 64 < 32 else ("made000000", f"made{number}.py")
        space = {"leaf": odd if turn % 2 else even}
        exec(compile(f"def {name}(): leaf()", file, "exec"), space)
        space[name]()
        space.clear()


def größe():
    计算()


def 计算():
    left()


def cycle():
    """Makes its frame its own caller for a while."""
    import ctypes

    def word(address):
        return ctypes.c_uint64.from_address(address)

    def data_of(frame):
        """From 3.11 on a frame object points at the frame proper, just after its f_back."""
        return word(id(frame) + object.__basicsize__ + 8).value if sys.version_info >= (3, 11) else id(frame)

    def twist():
        own, caller = data_of(sys._getframe()), data_of(sys._getframe(1))
        link = next(word(own + at) for at in range(0, 80, 8) if word(own + at).value == caller)
        link.value = own
        while time.process_time() < limit:
            for _ in range(20000):
                pass
        link.value = caller

    twist()


def subinterpreter():
    import _testcapi
    _testcapi.run_in_subinterp(f"import time\ndef inner():\n    while time.process_time() < {limit}: sum(range(9999))\ninner()")


def renamed():
    def wrapper():
        while time_left():
            spin()

    wrapper.__code__ = wrapper.__code__.replace(co_name="wrapped")
    wrapper()


def main():
    globals()[sys.argv[1]]()


main()
