"""The puppet's own side: runs each request in one namespace, and answers it. It imports little, to start quickly."""

import _ast
import _pickle
import _queue
import _thread
import ctypes
import os
import sys
import time

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))

import cu

NAMESPACE = {"cu": cu, "ctypes": ctypes, "os": os, "sys": sys, "time": time}
NAMESPACE |= {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

# Unbuffered, because exit would wait for the lock of a buffer that another thread is reading.
requests, answers = (open(os.dup(fd), mode, buffering=0) for fd, mode in ((0, "rb"), (1, "wb")))  # noqa: SIM115
answering = _thread.allocate_lock()
inboxes = {None: _queue.SimpleQueue()}


def evaluate(code):
    tree = compile(code, "<test>", "exec", _ast.PyCF_ONLY_AST)
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    exec(compile(tree, "<test>", "exec"), NAMESPACE)  # noqa: S102
    return last and eval(compile(_ast.Expression(last), "<test>", "eval"), NAMESPACE)


def serve(inbox):
    while True:
        number, code, variables = inbox.get()
        NAMESPACE.update(variables)
        try:
            answer = _pickle.dumps((number, False, evaluate(code)))
        except Exception:  # noqa: BLE001
            import traceback

            answer = _pickle.dumps((number, True, f"{code}\n{traceback.format_exc()}"))
        with answering:
            while answer:
                answer = answer[answers.write(answer) :]


def read(size):
    data = b""
    while len(data) < size:
        if not (more := requests.read(size - len(data))):
            raise EOFError
        data += more
    return data


def receive():
    import _signal

    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # Signals are for the main thread.
    try:
        while True:
            number, thread, code, variables = _pickle.loads(read(int.from_bytes(read(8), "little")))
            if thread not in inboxes:
                inboxes[thread] = _queue.SimpleQueue()
                _thread.start_new_thread(serve, (inboxes[thread],))
            inboxes[thread].put((number, code, variables))
    except EOFError:
        os._exit(1)  # The test is gone.


def take_over_streams():
    for target, path, flags in (
        (0, os.devnull, os.O_RDONLY),
        (1, os.environ["PUPPET_STDOUT"], os.O_WRONLY | os.O_CREAT),
    ):
        opened = os.open(path, flags | os.O_APPEND)
        os.dup2(opened, target)
        os.close(opened)


take_over_streams()
os.register_at_fork(after_in_child=answers.close)  # Or a forked child would hide the puppet's death.
_thread.start_new_thread(receive, ())
serve(inboxes[None])
