// expect: kind=uninitialised region=heap object=56 offset=48
// expect-32: kind=uninitialised region=heap object=36 offset=32
// command: hunt
// flags: -O2 -fbuiltin
// A constructor forgets one counter.
#include <cstdio>
#include <string>
struct Window {
    std::string name;
    unsigned long total, period, seen;
    Window(const char *label, unsigned long every) : name(label), total(0), period(every) {}
    __attribute__((noinline)) void add(unsigned long value) {
        total += value;
        if (++seen >= period) {
            std::printf("%s %lu\n", name.c_str(), total);
            total = seen = 0;
        }
    }
};
int main() {
    auto *window = new Window("ipc", 4); // allocated
    for (int i = 0; i < 8; i++) window->add(i);
    delete window;
}
