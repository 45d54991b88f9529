# Run by gdb. It writes every thread's frames and the values in them to $ORACLE, as JSON.
import ctypes
import json
import os

import gdb

KINDS = {gdb.INLINE_FRAME: "inlined", gdb.TAILCALL_FRAME: "tail call", gdb.SIGTRAMP_FRAME: "signal"}


def flatten(path, value, into, depth=0):
    """Adds each scalar that gdb can show in a value."""
    try:
        kind = value.type.strip_typedefs()
        if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            if depth == 0:
                flatten(path, value.referenced_value(), into, 1)
        elif kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            # Strings, slices and Rust's enums are shown by meaning, not by field. Other tests cover them.
            if depth < 3 and not value.type.dynamic and not (kind.name or "").startswith(
                    ("&", "[]", "string", "alloc::", "std::", "core::option")):
                for field in kind.fields():
                    if field.name and hasattr(field, "bitpos") and not field.is_base_class:
                        flatten(path + "." + field.name, value[field], into, depth + 1)
        elif kind.code == gdb.TYPE_CODE_ARRAY:
            if kind.target().sizeof > 1 and depth < 3:
                for i in range(min(kind.range()[1] + 1, 8)):
                    flatten("%s[%d]" % (path, i), value[i], into, depth + 1)
        elif kind.sizeof > 0 and kind.code != gdb.TYPE_CODE_FUNC and not value.is_optimized_out:
            text = value.format_string(raw=True, symbols=False)
            if "<synthetic" not in text:
                into[path] = text
    except gdb.error:
        pass


def variables(frame):
    arguments, others, blocks = {}, {}, []
    try:
        block = frame.block()
    except RuntimeError:
        return arguments, others
    while block and not (blocks and blocks[-1].function):
        blocks.append(block)
        block = block.superblock
    symbols = [s for block in blocks for s in block if s.is_argument or s.is_variable]
    names = [s.name for s in symbols]
    for symbol in symbols:
        try:
            if names.count(symbol.name) == 1 and not symbol.name.startswith(("~", "&", "_vla", "__vla")):
                flatten(symbol.name, symbol.value(frame), arguments if symbol.is_argument else others)
        except gdb.error:
            pass
    return arguments, others


def describe_frames():
    frames, frame = [], gdb.newest_frame()
    while frame:
        frame.select()
        arguments, others = variables(frame)
        frames.append({
            "PC": hex(frame.pc()), "SP": hex(int(frame.read_register("rsp"))), "Function": frame.name(),
            "Line": frame.find_sal().line, "Kind": KINDS.get(frame.type(), ""), "Args": arguments, "Locals": others,
        })
        frame = None if frame.name() == "_start" else frame.older()
    return frames


def flip_vector_registers():
    """Asks the kernel itself, in gdb's name. gdb would write the whole extended state, whose size it must know."""
    get_fpregs, set_fpregs, xmm0, size = 14, 15, 160, 512
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    tid, area = gdb.selected_thread().ptid[1], (ctypes.c_uint8 * size)()
    if ptrace(get_fpregs, tid, None, area) != 0:
        raise OSError(ctypes.get_errno(), "read the vector registers")
    for i in range(xmm0, xmm0 + 8 * 16):
        area[i] ^= 0xff
    before = int(gdb.parse_and_eval("$xmm7.v2_int64[0]"))
    if ptrace(set_fpregs, tid, None, area) != 0:
        raise OSError(ctypes.get_errno(), "write the vector registers")
    gdb.execute("maintenance flush register-cache", to_string=True)
    assert int(gdb.parse_and_eval("$xmm7.v2_int64[0]")) == ~before, "gdb does not see the change"


def flip_scratch_registers():
    gdb.newest_frame().select()
    gdb.execute("set language c")
    for name in ["rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11"]:
        gdb.parse_and_eval("$%s = ~$%s" % (name, name))
    flip_vector_registers()
    gdb.execute("set language auto")


def drop_leftovers(frames):
    """Clang lists a value in a scratch register during a call, and gdb then shows whatever the callees left there."""
    flip_scratch_registers()
    again = describe_frames()
    flip_scratch_registers()
    for frame, other in zip(frames[1:], again[1:]):
        for key in ("Args", "Locals"):
            frame[key] = {path: text for path, text in frame[key].items() if other[key].get(path) == text}


gdb.execute("set backtrace past-main on")
gdb.execute("set backtrace past-entry on")
gdb.execute("set charset UTF-8")
threads = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    threads[thread.ptid[1]] = describe_frames()
    if os.environ["LEFTOVERS"] == "drop":
        drop_leftovers(threads[thread.ptid[1]])
with open(os.environ["ORACLE"], "w") as file:
    json.dump(threads, file)
