// An object is deleted through a base class that has no virtual destructor.
// expect: kind=mismatched-free region=heap object=48
// expect-32: kind=mismatched-free region=heap object=24
#include <cstdlib>

struct Base { long id; };
struct Derived : Base { long more[5]; };

int main() {
  Base *volatile object = new Derived; // allocated
  delete object; // here
}
