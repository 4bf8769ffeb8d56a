// The kernel that fills and checks zones. `scripts/build-checker` turns it into checker.ptx, and the
// stand-in driver compiles it for the CPU. protocol.rs declares the same structures.
//
// Each block has an entry in a table on the device, whose state only ever rises. So an order that
// arrives late, or on a stream that has no claim on the block, never touches memory that was reused.

typedef unsigned long long u64;
typedef unsigned int u32;
typedef unsigned short u16;

enum { PATTERN = 0x86, FRONT_BYTES = 512, POISON_BYTES = 4096, TIMELINES = 128, REPORTS = 512, MOST_REPEATS = 1000 };
enum { BARE, ARMED, POISONED, DEAD, PHASES };
enum { FRONT, BODY, TAIL, ZONES };
enum { HOST_VISIBLE = 1, PREFILLED = 2 };
enum { SWEEP_HOST_VISIBLE = 1, LAST_PART = 2 };
enum { ORDERS = 24 };

struct Order {
  u64 state;  // generation * PHASES + phase
  u64 start, size, front;
  u32 index;
  u16 tail, flags;
};

struct Entry {
  struct Order block;
  u32 lock, repeats, seen[ZONES], unused;
};

struct Report {
  u64 ready, generation, start, ticket, low, high;
  u32 timeline, zone, checksum, unused;
  u64 done[TIMELINES];
};

struct Mailbox {
  u64 done[TIMELINES], consumed;
  struct Report reports[REPORTS];
};

struct Board {
  u64 done[TIMELINES], reported;
  u32 arrived[TIMELINES];
};

struct Header {
  struct Entry *table;
  struct Board *board;
  struct Mailbox *mailbox;
  u64 ticket;
  u32 timeline, orders, entries, flags;
};

struct Parameters {
  struct Header header;
  struct Order orders[ORDERS];
};

struct Question {
  const u64 *watched;
  u64 awaited, *own, answer;
};

#ifdef __CUDACC__
#define FUNCTION static __device__ __forceinline__
#define WARP 32
#define MEMBER (threadIdx.x % WARP)
#define PEER(value, distance) __shfl_xor_sync(~0u, value, distance)
#define ANY(condition) __any_sync(~0u, condition)
#define MEET() __syncwarp()
#define LOAD_PAIR(address, low, high) asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(address))
#endif

#define SHARED(type, place) (*(volatile type *)&(place))

struct Span {
  u64 start, end;
};

FUNCTION struct Span zone_of(const struct Order *block, int zone) {
  struct Span span = {block->start + block->size, block->start + block->size + block->tail};
  if (zone == FRONT) span.start = block->front, span.end = block->front ? block->front + FRONT_BYTES : 0;
  if (zone == BODY) {
    span.start = span.end = block->start;
    if (block->state % PHASES == POISONED) span.end += block->size < POISON_BYTES ? block->size : POISON_BYTES;
  }
  return span;
}

FUNCTION struct Order read_entry(const struct Entry *entry) {
  struct Order block;
  u64 rest = SHARED(u64, entry->block.index);
  LOAD_PAIR(&entry->block.state, block.state, block.start);
  LOAD_PAIR(&entry->block.size, block.size, block.front);
  block.index = (u32)rest, block.tail = (u16)(rest >> 32), block.flags = (u16)(rest >> 48);
  return block;
}

FUNCTION int has_zones(u64 state) { return state % PHASES == ARMED || state % PHASES == POISONED; }

// This thread's share of the bits that differ from the pattern. The loads do not wait for each other.
FUNCTION u64 differences(struct Span span) {
  const u64 pattern = ~0ull / 255 * PATTERN;
  u64 first = (span.start + 15) & ~15ull, last = span.end & ~15ull, found = 0;
  if (first > last) first = last = span.end;
  for (u64 at = first + 16 * MEMBER; at < last; at += 8 * 16 * WARP) {
    u64 low[8], high[8];
    for (int step = 0; step < 8; step++) {
      low[step] = high[step] = pattern;
      if (at + step * 16 * WARP < last) LOAD_PAIR(at + step * 16 * WARP, low[step], high[step]);
    }
    for (int step = 0; step < 8; step++) found |= (low[step] ^ pattern) | (high[step] ^ pattern);
  }
  for (u64 edge = MEMBER; edge < 32; edge += WARP) {
    u64 at = edge < 16 ? span.start + edge : last + edge - 16;
    if (at < (edge < 16 ? first : span.end)) found |= *(volatile unsigned char *)at ^ PATTERN;
  }
  return found;
}

FUNCTION void fill(struct Span span) {
#pragma unroll 1
  for (u64 at = span.start + MEMBER; at < span.end;) {
    // Whole words once every thread's next byte is past the unaligned start.
    u64 row = at - MEMBER;
    if (row % 8 == 0 && span.end - row >= 8 * WARP) {
      *(u64 *)(row + 8 * MEMBER) = ~0ull / 255 * PATTERN;
      at += 8 * WARP;
    } else {
      u64 width = row % 8 && WARP > 8 ? 8 - row % 8 : WARP;
      if (MEMBER < width) *(unsigned char *)at = PATTERN;
      at += width;
    }
  }
}

FUNCTION void post(const struct Header *header, const struct Order *block, u32 zone, u64 low, u64 high, u32 checksum) {
  u64 number;
  do {
    number = SHARED(u64, header->board->reported);
    if (number - SHARED(u64, header->mailbox->consumed) >= REPORTS) return;
  } while (atomicCAS(&header->board->reported, number, number + 1) != number);
  volatile struct Report *report = &header->mailbox->reports[number % REPORTS];
  report->generation = block->state / PHASES, report->start = block->start, report->ticket = header->ticket;
  report->low = low, report->high = high, report->timeline = header->timeline, report->zone = zone, report->checksum = checksum;
#pragma unroll 8
  for (int timeline = 0; timeline < TIMELINES; timeline++) report->done[timeline] = SHARED(u64, header->board->done[timeline]);
  __threadfence_system();
  report->ready = number + 1;
  __threadfence_system();
}

// Damage stays where it is, because the program may read back what it stored. A checksum tells new from old.
FUNCTION void examine(const struct Header *header, struct Entry *entry, const struct Order *block, int zone) {
  struct Span span = zone_of(block, zone);
  if (!ANY(differences(span) != 0)) return;
  u64 low = ~0ull, high = 0;
  u32 checksum = 0;
#pragma unroll 4
  for (u64 at = span.start + MEMBER; at < span.end; at += WARP) {
    u32 change = *(volatile unsigned char *)at ^ PATTERN;
    if (change) low = at < low ? at : low, high = at, checksum += change * ((u32)(at - span.start) * 514 + 1);
  }
  for (int distance = WARP / 2; distance; distance /= 2) {
    u64 other_low = PEER(low, distance), other_high = PEER(high, distance);
    low = other_low < low ? other_low : low, high = other_high > high ? other_high : high;
    checksum += PEER(checksum, distance);
  }
  if (MEMBER == 0 && high && SHARED(u32, entry->seen[zone]) != checksum && SHARED(u32, entry->repeats) < MOST_REPEATS) {
    SHARED(u32, entry->seen[zone]) = checksum;
    SHARED(u32, entry->repeats) = SHARED(u32, entry->repeats) + 1;
    post(header, block, zone, low, high, checksum);
  }
  MEET();
}

// Brings a block to the order's phase, and checks the zones that it had.
FUNCTION void advance(const struct Header *header, struct Entry *entry, const struct Order *order) {
  struct Order block = read_entry(entry);
  int same = block.state / PHASES == order->state / PHASES, rises = order->state > block.state && order->state % PHASES != BARE;
  int filled = same && has_zones(block.state);
  MEET();
  if (rises && !same && MEMBER == 0) {
    SHARED(u32, entry->repeats) = 0;
    for (int zone = 0; zone < ZONES; zone++) SHARED(u32, entry->seen[zone]) = 0;
  }
  MEET();
  if (rises && !same && order->flags & PREFILLED) {
    block = *order, filled = 1;
    block.state = order->state / PHASES * PHASES + ARMED;
  }
#pragma unroll 1
  for (int zone = 0; zone < ZONES; zone++) {
    if (filled) examine(header, entry, &block, zone);
    if (rises && has_zones(order->state) && (!filled || zone == BODY)) fill(zone_of(order, zone));
  }
  if (!rises) return;
  __threadfence();
  MEET();
  if (MEMBER == 0) {
    SHARED(u64, entry->block.start) = order->start, SHARED(u64, entry->block.size) = order->size;
    SHARED(u64, entry->block.front) = order->front;
    SHARED(u64, entry->block.index) = order->index | (u64)order->tail << 32 | (u64)order->flags << 48;
    __threadfence();
    SHARED(u64, entry->block.state) = order->state;
  }
}

FUNCTION int lock(struct Entry *entry) { return MEMBER == 0 && atomicCAS(&entry->lock, 0u, 1u) == 0; }

// One warp's work: an order, or one entry of a sweep.
FUNCTION void serve(const struct Header *header, const struct Order *orders, u32 job) {
  struct Order order;
  struct Entry *entry;
  if (job < header->orders) {
    order = orders[job];
    entry = &header->table[order.index];
  } else {
    entry = &header->table[job - header->orders];
    u32 repeats = SHARED(u32, entry->repeats);
    order = read_entry(entry);
    int hidden = order.flags & HOST_VISIBLE && !(header->flags & SWEEP_HOST_VISIBLE);
    if (ANY(!has_zones(order.state) || hidden || repeats >= MOST_REPEATS)) return;
    // A look without the lock settles the usual case. It can only go wrong while the entry is being
    // replaced, so an entry is not given out again until its last owner's end has run.
    u64 changed = differences(zone_of(&order, FRONT)) | differences(zone_of(&order, TAIL)) | differences(zone_of(&order, BODY));
    if (!ANY(changed != 0)) return;
    order.state -= order.state % PHASES;
  }
  while (!ANY(lock(entry))) {}
  __threadfence();
  advance(header, entry, &order);
  __threadfence();
  MEET();
  if (MEMBER == 0) atomicExch(&entry->lock, 0u);
}

// Says that the timeline has come as far as this ticket. Two threads' tickets may overtake each other.
FUNCTION void mark(const struct Header *header, u64 before) {
  if (!(header->flags & LAST_PART) || before > header->ticket) return;
  SHARED(u64, header->board->done[header->timeline]) = header->ticket;
  SHARED(u64, header->mailbox->done[header->timeline]) = header->ticket;
}

// Says whether another stream had passed a mark when this one came here.
FUNCTION void witness(struct Question question) {
  SHARED(u64, *question.own) = question.answer + (SHARED(u64, *question.watched) < question.awaited);
  __threadfence_system();
}

#ifdef __CUDACC__
extern "C" __global__ void cutrace_witness(const struct Question question) { witness(question); }

extern "C" __global__ void __launch_bounds__(256) cutrace_check(const struct Parameters parameters) {
  const struct Header *header = &parameters.header;
  u64 before = SHARED(u64, header->board->done[header->timeline]);
  u32 job = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
  if (job < header->orders + header->entries) serve(header, parameters.orders, job);
  __syncthreads();
  if (threadIdx.x) return;
  if (gridDim.x == 1 || atomicInc(&header->board->arrived[header->timeline], gridDim.x - 1) == gridDim.x - 1) mark(header, before);
}
#endif
