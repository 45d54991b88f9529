"""Runs a module or a script, and tells its own stack at random stops: stops.py LOG (-m MODULE | SCRIPT) ARG...

At each stop it writes a line to LOG, and then calls getppid for a profiler to take the same stack.
"""
import os
import runpy
import signal
import sys

log = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
busy = False


def stop(_, frame):
    global busy
    if busy:
        return
    busy, calls = True, []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", "")
        name = name if f".{name}".endswith(f".{code.co_name}") else code.co_name  # as a traceback shows it after code.replace
        calls.append(f"{name} ({code.co_filename.rpartition('/')[2]}):{frame.f_lineno or 0}")
        frame = frame.f_back
    os.write(log, (";".join(reversed(calls)) + "\n").encode())
    os.getppid()
    busy = False


def start():
    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.004, 0.004)


os.register_at_fork(after_in_child=start)
start()
try:
    if sys.argv[2] == "-m":
        sys.argv = sys.argv[3:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = sys.argv[2:]
        runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
