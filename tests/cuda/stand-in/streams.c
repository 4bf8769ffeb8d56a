// The stand-in driver's streams, events and captures.
#include "internal.h"

enum { MOST_STREAMS = 1024, CAPTURE_UNSUPPORTED = 900, RELAXED = 2 };

static struct Stream streams[MOST_STREAMS];
static int stream_count, captures, capture_spoilt, capture_mode;

struct Stream *create_stream(struct Context *context, unsigned flags) {
  if (stream_count == MOST_STREAMS) return NULL;
  streams[stream_count] = (struct Stream){.context = context, .is_blocking = !(flags & NON_BLOCKING)};
  return &streams[stream_count++];
}

void drop_streams(struct Context *context) {
  for (int i = 0; i < stream_count; i++)
    if (streams[i].context == context) streams[i].context = NULL;
}

static struct Stream *stream_of(Handle handle) {
  struct Stream *stream = (uintptr_t)handle <= 2 ? current_context()->legacy : handle;
  if (!stream->context) die("a stream was used after its context's end");
  return stream;
}

int append(struct Stream *stream, struct Work work) {
  struct Work *copy = malloc(sizeof work);
  *copy = work;
  copy->next = NULL;
  *(stream->first ? &stream->last->next : &stream->first) = copy;
  stream->last = copy;
  stream->queued++;
  return 0;
}

// Runs a stream up to a place, and says whether a gate let it get there.
static int advance(struct Stream *stream, size_t until) {
  static int depth;
  if (stream->finished >= until) return 1;
  if (!depth++) open_memory();
  while (stream->finished < until && (fault || !stream->first->is_open || stream->first->is_open(stream->first))) {
    struct Work *work = stream->first;
    if (!fault && work->run) work->run(work);
    stream->first = work->next;
    stream->finished++;
    free(work);
  }
  if (!--depth) shut_memory();
  return stream->finished >= until;
}

static int has_come(const struct Work *work) { return advance((struct Stream *)work->to, work->size); }
static struct Work wait_for(struct Stream *stream) { return (struct Work){.is_open = has_come, .to = (char *)stream, .size = stream->queued}; }

int enqueue(Handle handle, struct Work work) {
  struct Stream *stream = stream_of(handle), *legacy = stream->context->legacy;
  if (fault) return fault;
  if (stream->graph) return append(stream->graph, work);
  // The default stream and the blocking ones wait for each other.
  for (struct Stream *other = streams; stream->is_blocking && other < streams + stream_count; other++)
    if (other != stream && other->first && other->is_blocking && other->context == stream->context && (stream == legacy || other == legacy))
      append(stream, wait_for(other));
  return append(stream, work);
}

// The newest stream goes first, so that a program's order of calls proves nothing.
static int run_others(struct Context *context) {
  size_t progress = 0;
  for (int i = stream_count - 1; i >= 0; i--) {
    size_t before = streams[i].finished;
    if (!context || streams[i].context == context) advance(&streams[i], streams[i].queued);
    progress += streams[i].finished - before;
  }
  return progress > 0;
}

static int finish(struct Stream *stream, size_t until) {
  while (!advance(stream, until))
    if (!run_others(NULL)) die("a call waits for a stream that waits for the host");
  return fault;
}

int is_forbidden(void) { return captures && capture_mode != RELAXED && (capture_spoilt = 1) ? CAPTURE_UNSUPPORTED : 0; }
int finish_stream(Handle stream) { return is_forbidden() ?: finish(stream_of(stream), stream_of(stream)->queued); }

static int finish_context(struct Context *context) {
  run_others(context);
  for (struct Stream *stream = streams; stream < streams + stream_count; stream++)
    if (!context || stream->context == context) finish(stream, stream->queued);
  return fault;
}

int finish_all(void) { return finish_context(NULL); }
int cuCtxSynchronize(void) { return captures ? capture_spoilt = 1, CAPTURE_UNSUPPORTED : after_dump(finish_context(current_context())); }

// Only events of a whole context are queried.
int cuCtxRecordEvent(Handle context, Handle event) { return captures ? capture_spoilt = 1, CAPTURE_UNSUPPORTED : fault; }
int cuEventQuery(Handle event) {
  while (run_others(current_context())) {}
  for (struct Stream *stream = streams; stream < streams + stream_count; stream++)
    if (stream->context == current_context() && stream->first) return NOT_READY;
  return fault;
}

int cuStreamCreate(Handle *stream, unsigned flags) { return (*stream = create_stream(current_context(), flags)) ? 0 : OUT_OF_MEMORY; }
int cuStreamDestroy_v2(Handle stream) { return 0; }
int cuStreamSynchronize(Handle stream) { return finish_stream(stream); }
int cuStreamGetCtx(Handle stream, Handle *context) { return *context = stream_of(stream)->context, 0; }
int cuStreamIsCapturing(Handle stream, int *status) { return *status = stream_of(stream)->graph != NULL, fault; }

int cuStreamQuery(Handle handle) {
  struct Stream *stream = stream_of(handle);
  if (is_forbidden() || !stream->first) return is_forbidden() ?: fault;
  advance(stream, stream->finished + 1);
  return NOT_READY;
}

int cuStreamGetId(Handle stream, size_t *id) {
  if (version < 12000) return NOT_SUPPORTED;
  if (stream_of(stream)->graph) return capture_spoilt = 1, CAPTURE_UNSUPPORTED;
  return *id = stream_of(stream) - streams, 0;
}

// Lets the device get as far as it can, with no call that cutrace sees.
void stand_in_run(void) {
  while (run_others(NULL)) {}
}

static void run_write(const struct Work *work) { *(size_t *)work->to = work->size; }
static int has_value(const struct Work *work) { return *(unsigned *)work->to >= work->size; }
static void run_function(const struct Work *work) { ((void (*)(const void *))work->to)(work->from); }
int cuStreamWriteValue64_v2(Handle stream, void *to, size_t value, unsigned flags) { return enqueue(stream, (struct Work){.run = run_write, .to = to, .size = value}); }
int cuStreamWaitValue32_v2(Handle stream, void *at, unsigned value, unsigned flags) { return enqueue(stream, (struct Work){.is_open = has_value, .to = at, .size = value}); }
int cuLaunchHostFunc(Handle stream, void (*function)(void *), void *data) { return enqueue(stream, (struct Work){.run = run_function, .to = (char *)function, .from = data}); }

// An event is the work of waiting for it.
int cuEventCreate(Handle *event, unsigned flags) { return *event = calloc(1, sizeof(struct Work)), 0; }
int cuEventRecord(Handle event, Handle stream) { return *(struct Work *)event = wait_for(stream_of(stream)), fault; }
int cuEventSynchronize(Handle event) { return finish((struct Stream *)((struct Work *)event)->to, ((struct Work *)event)->size); }
int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) { return enqueue(stream, *(struct Work *)event); }

int cuThreadExchangeStreamCaptureMode(int *mode) {
  int before = capture_mode;
  return capture_mode = *mode, *mode = before, 0;
}

int cuStreamBeginCapture_v2(Handle stream, int mode) { return captures++, cuGraphCreate((Handle *)&stream_of(stream)->graph, 0); }

int cuStreamEndCapture(Handle stream, Handle *graph) {
  captures--, *graph = stream_of(stream)->graph, stream_of(stream)->graph = NULL;
  return capture_spoilt ? CAPTURE_UNSUPPORTED + 1 : 0;
}
