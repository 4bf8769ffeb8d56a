// A guarded block that was asked of a pool outlives a reset too.
// expect: clean
// options: --guard
// flags: -lcuda
#include "clean-reset.c"
