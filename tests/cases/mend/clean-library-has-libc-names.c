// C reserves none of these names, and a library that the program links against comes before libc.
// expect: clean
// plugin: yes
// flags: -fno-builtin
#ifdef PLUGIN
int times = 2, index, select;
int error(int one, int two, int three) { return one + two + three; }
int warn(int code) { return code; }
int work(void) { return index++, select++, times * error(1, 2, 3) + warn(index + select); }
#else
int work(void), printf(const char *, ...), setenv(const char *, const char *, int), execv(const char *, char **);
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *getenv(const char *), *strcat(char *, const char *), *strcpy(char *, const char *);

// It starts again with the library preloaded last, which puts that where a linked one would be.
int main(int argc, char **argv) {
  static char list[8192];
  if (argc > 1) return printf("%d\n", ((int (*)(void))dlsym(0, "work"))()) < 0;
  setenv("LD_PRELOAD", strcat(strcpy(list, getenv("LD_PRELOAD") ?: ""), " ./plugin.so"), 1);
  return execv(argv[0], (char *[]){argv[0], "again", 0});
}
#endif
