// An object is deleted through a base class that has no virtual destructor.
// expect: kind=mismatched-free region=heap object=48
#include <cstdlib>

struct Base { long id; };
struct Derived : Base { long more[5]; };

int main() {
  Base *volatile object = new Derived; // allocated
  delete object; // here
}
