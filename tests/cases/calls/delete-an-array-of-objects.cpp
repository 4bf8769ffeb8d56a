// An array whose elements have destructors is released with delete, which passes a pointer into the block.
// expect: kind=mismatched-free region=heap
#include <string>

int main() {
  std::string *volatile names = new std::string[3]; // allocated
  delete names; // here
}
