# The interpreter frees the states of threads that are still allocating, and then ends them.
# expect: clean
import ctypes
import threading

libc = ctypes.CDLL(None)
started = threading.Semaphore(0)


def compile_patterns():
    compiled = ctypes.create_string_buffer(1024)
    started.release()
    while True:
        libc.regcomp(compiled, b"(a|b|c){1,40}(d|e){1,40}", 1)
        libc.regfree(compiled)


for _ in range(3):
    threading.Thread(target=compile_patterns, daemon=True).start()
    started.acquire()
print("done")
