# The block and its line are the parent's, and the finding is the child's.
# expect: kind=overflow access=write region=heap object=800
import ctypes
import os

shared = ctypes.create_string_buffer(800)  # allocated
if os.fork() == 0:
    ctypes.memset(shared, 0, 801)  # here
    os._exit(0)
os.wait()
