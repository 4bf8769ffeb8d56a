// What the PTX in host_and_device.c stands for.
extern "C" __global__ void store(char *bytes, long from, long to) {
  for (long at = from; at < to; at++)
    bytes[at] = 1;
}
