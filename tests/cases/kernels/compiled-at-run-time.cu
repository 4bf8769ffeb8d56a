// Cubins from NVRTC, nvJitLink and the driver's linker hold no PTX, and each is overwritten once it is loaded.
// expect: kind=overflow access=read object=100 kernel=compiled
// expect: kind=overflow access=read object=100 kernel=jit_linked
// expect: kind=overflow access=read object=100 kernel=driver_linked
// flags: -lcuda -lnvrtc -lnvJitLink
#include <cuda.h>
#include <nvJitLink.h>
#include <nvrtc.h>
#include <string>

std::string architecture;

std::string compile(std::string name, bool to_cubin) {
  std::string source = "extern \"C\" __global__ void " + name + "(int *values) { values[0] = values[25]; }", code;
  const char *options[] = {architecture.c_str()};
  nvrtcProgram program;
  size_t size;
  nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, options);
  (to_cubin ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size);
  code.resize(size);
  (to_cubin ? nvrtcGetCUBIN : nvrtcGetPTX)(program, code.data());
  nvrtcDestroyProgram(&program);
  return code;
}

std::string jit_link(std::string ptx) {
  const char *options[] = {architecture.c_str()};
  nvJitLinkHandle linker;
  size_t size;
  nvJitLinkCreate(&linker, 1, options);
  nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx.data(), ptx.size(), "kernel");
  nvJitLinkComplete(linker);
  nvJitLinkGetLinkedCubinSize(linker, &size);
  std::string cubin(size, 0);
  nvJitLinkGetLinkedCubin(linker, cubin.data());
  nvJitLinkDestroy(&linker);
  return cubin;
}

std::string driver_link(std::string ptx) {
  CUlinkState linker;
  void *start;
  size_t size;
  cuLinkCreate(0, nullptr, nullptr, &linker);
  cuLinkAddData(linker, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "kernel", 0, nullptr, nullptr);
  cuLinkComplete(linker, &start, &size);
  std::string cubin((char *)start, size);
  cuLinkDestroy(linker);
  return cubin;
}

void run(std::string cubin, const char *name, int *values) {
  CUmodule module;
  CUfunction kernel;
  void *arguments[] = {&values};
  cuModuleLoadData(&module, cubin.data());
  cuModuleGetFunction(&kernel, module, name);
  cubin.assign(cubin.size(), 0);
  cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  cuModuleUnload(module);
}

int main() {
  int *values;
  cudaDeviceProp device;
  cudaMalloc(&values, 100); // allocated
  cudaGetDeviceProperties(&device, 0);
  architecture = "-arch=sm_" + std::to_string(10 * device.major + device.minor);
  run(compile("compiled", true), "compiled", values);
  run(jit_link(compile("jit_linked", false)), "jit_linked", values);
  run(driver_link(compile("driver_linked", false)), "driver_linked", values);
}
