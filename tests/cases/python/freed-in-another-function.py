# Three stacks, each with its own line of the script.
# expect: kind=use-after-free access=write region=heap object=2000
import ctypes


class Cache:
    def __init__(self):
        self.buffer = ctypes.create_string_buffer(2000)  # allocated
        self.address = ctypes.addressof(self.buffer)

    def evict(self):
        del self.buffer  # freed


cache = Cache()
cache.evict()
ctypes.memset(cache.address, 0, 16)  # here
