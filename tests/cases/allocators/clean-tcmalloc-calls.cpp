// tcmalloc's own calls, and those that reach it through a virtual function.
// expect: clean
// flags: -ltcmalloc_minimal
// prints: done
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <gperftools/malloc_extension.h>
#include <gperftools/malloc_extension_c.h>
#include <gperftools/nallocx.h>
#include <gperftools/tcmalloc.h>
#include <new>

static size_t allocated() {
  size_t bytes = 0;
  assert(MallocExtension::instance()->GetNumericProperty("generic.current_allocated_bytes", &bytes));
  return bytes;
}

int main() {
  MallocExtension *extension = MallocExtension::instance();
  char *block = static_cast<char *>(malloc(100));
  assert(extension->GetOwnership(block) == MallocExtension::kOwned);
  assert(extension->GetAllocatedSize(block) == extension->GetEstimatedAllocatedSize(100));
  assert(tc_malloc_size(block) == nallocx(100, 0));
  memset(block, 'x', MallocExtension_GetAllocatedSize(block));
  block = static_cast<char *>(tc_realloc(block, 7000));
  assert(block[99] == 'x');
  tc_free_sized(block, 7000);
  tc_free(new int);
  delete[] static_cast<char *>(tc_newarray(10));
  void *aligned = tc_memalign(4096, 10);
  assert(reinterpret_cast<uintptr_t>(aligned) % 4096 == 0);
  free(aligned);

  size_t before = allocated();
  void *volatile large = malloc(8 << 20);
  assert(allocated() >= before + (8 << 20));
  free(large);
  extension->ReleaseFreeMemory();

  volatile size_t impossible = SIZE_MAX / 2;
  try {
    void *volatile never = operator new(impossible);
    assert(!never);
  } catch (const std::bad_alloc &) {
    puts("done");
  }
}
