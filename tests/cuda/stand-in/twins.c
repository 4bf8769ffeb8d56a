// What the stand-in driver needs to run twins and to write dumps, once a test asks for it. It compiles no PTX: a twin of
// `store` or `load` looks each byte up in the table and posts to the mailbox, as kernels/src/lib.rs lays them out.
#include <unistd.h>

#include "internal.h"

enum { MOST_THREADS = 0, REGISTERS = 4, ARCHITECTURE = 5, DUMP_FILE = 5, MARGIN = 3, LAUNCH_OUT_OF_RESOURCES = 701 };

static const size_t PIECE = 0xffffffff;

static size_t extra_words;
static int runs_twins, refuses_twins, twins_launched, has_dumped;
static char program_module, twin_module, dump_path[1024];

void stand_in_run_twins(int refuse_their_launches) { runs_twins = 1, refuses_twins = refuse_their_launches; }
int stand_in_twins_launched(void) { return twins_launched; }

static void post(const size_t *extra, size_t address, size_t kind) {
  size_t *mailbox = (size_t *)((size_t *)extra[0])[1], number = mailbox[0]++, *record = mailbox + 32 + 16 * (number % 512);
  memset(record, 0, 16 * sizeof *record);
  record[4] = extra[1], record[5] = extra[2], record[11] = address, record[12] = kind << 32 | 1;
  if (extra[4]) record[7] = extra[3], record[8] = extra[4], record[9] = PIECE;
  record[0] = number + 1;
}

static void run_twin(const struct Work *work, int stores) {
  const size_t *arguments = (const size_t *)work->parameters, *extra = arguments + 3, *table = (size_t *)extra[0];
  int has_posted = 0;
  for (size_t at = arguments[0] + arguments[1]; at != arguments[0] + arguments[2]; at++) {
    const size_t *row = table + 4;
    while (at >= row[1]) row += 4;
    int strays = extra[4] ? at - extra[3] >= extra[4] : row[2] % 8 >= MARGIN && row[2] / 8 <= extra[1];
    if (strays && !has_posted++) post(extra, at, row[2] % 8);
    if (!reach((void *)at)) return;
    if (stores) *(char *)at = 1;
  }
}

static void run_store(const struct Work *work) { run_twin(work, 1); }
static void run_load(const struct Work *work) { run_twin(work, 0); }
static const struct Work twins[] = {{.run = run_store}, {.run = run_load}};

Handle module_of(const char *text) { return strstr(text, "cutrace_check") ? NULL : &program_module; }
Handle twin_in(Handle module, const char *name) { return module == &twin_module ? (Handle)&twins[!strcmp(name, "load")] : NULL; }
int is_twin(Handle function) { return function == &twins[0] || function == &twins[1]; }

int launch_twin(Handle function, Handle stream, void **each) {
  struct Work work = *(struct Work *)function;
  if (refuses_twins) return LAUNCH_OUT_OF_RESOURCES;
  for (int i = 0; i < 4; i++) memcpy(work.parameters + 8 * i, each[i], i < 3 ? 8 : 24);
  // A piece's start and length, if it was given one, go after the header.
  for (const size_t *extra = each[3], *word = extra + 5; word < extra + extra_words; word++)
    if (*word == PIECE) memcpy(work.parameters + 48, word - 2, 16);
  return twins_launched++, enqueue(stream, work);
}

int cuModuleLoadDataEx(Handle *module, const void *text, unsigned count, void *options, void *values) {
  const char *declared = strstr(text, ".b8 cutrace_launch[");
  if (declared) extra_words = atoi(strchr(declared, '[') + 1) / 8;
  return *module = &twin_module, finish_all();
}

int cuFuncGetModule(Handle *module, Handle function) { return runs_twins ? *module = &program_module, 0 : NOT_SUPPORTED; }
int cuFuncGetAttribute(int *value, int which, Handle function) { return *value = which == MOST_THREADS ? 1024 : which == REGISTERS ? 32 : which == ARCHITECTURE ? 50 : 0, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuCtxGetLimit(size_t *value, int which) { return *value = 1024, 0; }

int cuCoredumpGetAttributeGlobal(int which, void *value, size_t *size) { return runs_twins ? 0 : NOT_SUPPORTED; }
int cuCoredumpSetAttributeGlobal(int which, void *value, size_t *size) {
  if (which == DUMP_FILE) strcpy(dump_path, value);
  return 0;
}

// Like the real one, this lets the first wait after a dump succeed.
int after_dump(int status) {
  if (!status || !*dump_path || has_dumped++) return status;
  fclose(fopen(dump_path, "w"));
  usleep(5000);
  return 0;
}
