"""Has threads that wait, and one that never lets go of the GIL. It first writes the interpreter's own view of them."""
import json
import os
import re
import sys
import threading
import time

lock, started = threading.Lock(), threading.Barrier(4)


class Desk:
    def queue(self):
        started.wait()
        lock.acquire()


def nap():
    yield time.sleep(1000)


def doze():
    started.wait()
    for _ in nap():
        pass


def eager():
    started.wait()
    while True:
        time.sleep(0.01)


def calls(frame):
    while frame:
        code = frame.f_code
        yield f"{getattr(code, 'co_qualname', code.co_name)} ({os.path.basename(code.co_filename)}):{frame.f_lineno}"
        frame = frame.f_back


def backtrack():
    re.match(r"(a+)+$", "a" * 64 + "b")


def main():
    lock.acquire()
    threads = [threading.Thread(target=target, daemon=True) for target in (Desk().queue, doze, eager)]
    for thread in threads:
        thread.start()
    started.wait()
    while {sys._current_frames()[thread.ident].f_code.co_name for thread in threads} != {"queue", "nap", "eager"}:
        time.sleep(0.01)
    time.sleep(0.1)
    frames = sys._current_frames()
    print(json.dumps({thread.native_id: list(calls(frames[thread.ident])) for thread in threads}), flush=True)
    backtrack()


main()
