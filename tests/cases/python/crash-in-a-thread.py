# The crash's stack reaches the script, in a thread that does not hold the GIL.
# expect: kind=crash signal=SIGSEGV
import ctypes
import threading


def has_failed(stream):
    yield ctypes.CDLL(None).ferror(stream)  # here


thread = threading.Thread(target=list, args=[has_failed(8)])
thread.start()
thread.join()
