// A plugin with a private copy of the C++ library trades objects with a program that uses the shared one.
// expect: clean
// plugin: yes
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

#define CHECK(c) do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); exit(1); } } while (0)

#ifdef PLUGIN

// What linking the C++ library statically and hiding it amounts to.
#ifdef __i386__
asm(".hidden _Znwj, _ZdlPvj");
#else
asm(".hidden _Znwm, _ZdlPvm");
#endif
void *operator new(size_t size) { return malloc(size); }
void operator delete(void *block, size_t) noexcept { free(block); }

extern "C" long *exchange(long *given) {
    delete given;
    return new long(2);
}

#else

int main() {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    CHECK(plugin);
    long *received = reinterpret_cast<long *(*)(long *)>(dlsym(plugin, "exchange"))(new long(1));
    printf("%ld\n", *received);
    delete received;
}

#endif
