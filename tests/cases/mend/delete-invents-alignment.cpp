// An ordinary array is released as an over-aligned one.
// expect: kind=mismatched-free region=heap object=40
#include <new>

int main() {
  void *items = operator new[](40); // allocated
  operator delete[](items, std::align_val_t(64)); // here
}
