// Library algorithms on sizes that end inside a tile.
// expect: clean
// flags: -lineinfo
// options: --check-launches all
#include <cstdio>
#include <cub/device/device_histogram.cuh>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

struct Wave {
  __device__ float operator()(int value) const { return sinf(value * 0.37f) * value + 1; }
};
struct IsOdd {
  __device__ bool operator()(int value) const { return value & 1; }
};

template <class T> void print_hash(const thrust::device_vector<T> &values) {
  thrust::host_vector<T> host = values;
  unsigned long hash = 0;
  for (size_t i = 0; i < host.size() * sizeof(T); i++) hash = hash * 1099511628211 + ((unsigned char *)host.data())[i];
  printf("%lx ", hash);
}

int main() {
  for (int count : {1, 777, 300007}) {
    thrust::host_vector<int> random(count);
    unsigned seed = 1;
    for (int &value : random) value = (seed = seed * 1664525 + 1013904223) >> 14;
    thrust::device_vector<int> keys = random, odd(count), bins(100);
    thrust::device_vector<float> waves(count);
    thrust::transform(keys.begin(), keys.end(), waves.begin(), Wave());
    odd.resize(thrust::copy_if(keys.begin(), keys.end(), odd.begin(), IsOdd()) - odd.begin());
    thrust::inclusive_scan(odd.begin(), odd.end(), odd.begin());
    thrust::sort_by_key(keys.begin(), keys.end(), waves.begin());
    size_t bytes;
    cub::DeviceHistogram::HistogramEven(nullptr, bytes, keys.data().get(), bins.data().get(), 101, 0, 1 << 18, count);
    thrust::device_vector<char> scratch(bytes);
    cub::DeviceHistogram::HistogramEven(scratch.data().get(), bytes, keys.data().get(), bins.data().get(), 101, 0, 1 << 18, count);
    print_hash(odd), print_hash(waves), print_hash(bins);
    printf("%a\n", thrust::reduce(waves.begin(), waves.end()));
  }
}
