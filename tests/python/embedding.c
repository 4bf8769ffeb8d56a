// Loads Python, runs a script and unloads it. The second time, the same statement is on another line.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void run(const char *library, const char *blank_lines) {
  void *python = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  if (!python) exit(puts(dlerror()));
  char script[200];
  snprintf(script, sizeof script, "%sblock = bytearray(700000)", blank_lines);
  ((void (*)(int))dlsym(python, "Py_InitializeEx"))(0);
  ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(script);
  ((int (*)(void))dlsym(python, "Py_FinalizeEx"))();
  dlclose(python);
  free(malloc(100));
}

int main(int count, char **arguments) {
  run(arguments[1], "");
  run(arguments[1], "\n\n");
}
