// Threads allocate, launch and free on their default streams, while another captures graphs.
// expect: clean
// flags: --default-stream per-thread -cudart shared
#include <atomic>
#include <cstdio>
#include <thread>
#include <vector>

__global__ void fill(char *bytes, int count, char value) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) bytes[i] = value;
}

std::atomic<int> failures;

void work(int seed) {
  for (int step = 0; step < 300; step++) {
    int size = 1 + (seed * 1000 + step) * 7919 % 50000;
    bool pooled = step % 5;
    char *block, last;
    failures += pooled ? cudaMallocAsync(&block, size, 0) : cudaMalloc(&block, size);
    fill<<<1, 256>>>(block, size, char(step));
    if (step % 7 == 0) failures += cudaMemcpy(&last, block + size - 1, 1, cudaMemcpyDeviceToHost) || last != char(step);
    failures += pooled ? cudaFreeAsync(block, 0) : cudaFree(block);
  }
  failures += cudaStreamSynchronize(0);
}

void capture(char *block, cudaStreamCaptureMode mode, int rounds) {
  for (int step = 0; step < rounds; step++) {
    cudaGraph_t graph;
    size_t nodes = 0;
    failures += cudaStreamBeginCapture(0, mode);
    for (int node = 0; node < 20; node++) fill<<<1, 32>>>(block, 100, 1);
    failures += cudaStreamEndCapture(0, &graph) || cudaGraphGetNodes(graph, nullptr, &nodes) || nodes != 20;
  }
}

int main() {
  char *block;
  cudaMalloc(&block, 100);
  std::vector<std::thread> threads;
  for (int seed = 0; seed < 6; seed++) threads.emplace_back(work, seed);
  capture(block, cudaStreamCaptureModeThreadLocal, 300);
  for (auto &thread : threads) thread.join();

  // Launches are all that a capture in global mode leaves to other threads.
  std::thread capturing(capture, block, cudaStreamCaptureModeGlobal, 300);
  for (int step = 0; step < 3000; step++) fill<<<1, 32>>>(block, 100, 2);
  capturing.join();
  printf("%d %d\n", failures.load(), cudaDeviceSynchronize());
  return failures;
}
