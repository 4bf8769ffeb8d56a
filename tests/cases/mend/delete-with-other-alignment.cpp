// Every aligned form is right but the last, whose alignment is not the block's.
// expect: kind=mismatched-free region=heap object=100000
// flags: -fsized-deallocation
#include <memory_resource>
#include <new>
#include <string>

struct alignas(128) Line { std::string text; };

int main() {
  delete new Line;
  delete[] new Line[3];
  delete new (std::nothrow) Line;
  std::pmr::new_delete_resource()->deallocate(std::pmr::new_delete_resource()->allocate(5, 1), 5, 1);
  void *page = operator new(100000, std::align_val_t(4096)); // allocated
  operator delete(page, 100000, std::align_val_t(64)); // here
}
