// The driver is loaded privately, and reached through dlsym and cuGetProcAddress.
// expect: kind=overflow access=write region=device call=cuMemcpyHtoD object=100 count=1
#include "kit.h"

#include <dlfcn.h>

typedef int Function();

int main(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  Function *first = dlsym(driver, "cuGetProcAddress_v2"), *lookup, *upload;
  OK(first("cuGetProcAddress", &lookup, 12000, 0ul, NULL));
  OK(lookup("cuMemcpyHtoD", &upload, 12000, 0ul, NULL));
  OK(((Function *)dlsym(driver, "cuInit"))(0));
  OK(((Function *)dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0));
  OK(((Function *)dlsym(driver, "cuCtxSetCurrent"))(context));
  static char host[200], *block;
  OK(((Function *)dlsym(driver, "cuMemAlloc_v2"))(&block, 100ul)); // allocated
  upload(block, host, 200ul); // here
}
