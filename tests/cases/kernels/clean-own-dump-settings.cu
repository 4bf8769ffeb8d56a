// A program that changes one setting of core dumps finds the others as they were.
// expect: clean
// flags: -lcuda
#include <cstdio>
#include <cuda.h>
int main() {
  char file[1024] = "mine";
  size_t size = 5;
  int flags = 0;
  bool is_on = false;
  cuInit(0);
  cuCoredumpSetAttributeGlobal(CU_COREDUMP_FILE, file, &size);
  cuCoredumpGetAttributeGlobal(CU_COREDUMP_FILE, file, &(size = sizeof file));
  cuCoredumpGetAttributeGlobal(CU_COREDUMP_GENERATION_FLAGS, &flags, &(size = sizeof flags));
  cuCoredumpGetAttributeGlobal(CU_COREDUMP_ENABLE_ON_EXCEPTION, &is_on, &(size = sizeof is_on));
  printf("%s %d %d\n", file, flags, is_on);
}
