# The crash's stack reaches the script, in a thread that does not hold the GIL.
# expect: kind=crash signal=SIGSEGV
import ctypes
import threading


def length_of(address):
    yield ctypes.CDLL(None).atoi(address)  # here


thread = threading.Thread(target=list, args=[length_of(8)])
thread.start()
thread.join()
