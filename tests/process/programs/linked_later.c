// A library that is linked to calls for which cugate exports nothing: one of a future driver, and a profiler's.
#include <stddef.h>
#include <stdint.h>

#ifdef PROFILER
int cuptiActivityRegisterCallbacks(void (*lend)(void**, size_t*, size_t*),
                                   void (*give_back)(void*, unsigned, void*, size_t, size_t));
int cuptiActivityEnable(int kind);

static uint64_t buffer[4096];
int own_buffers, foreign_buffers;

static void lend(void** lent, size_t* size, size_t* most_records) {
  *lent = buffer;
  *size = sizeof buffer;
  *most_records = 0;
}

static void take_back(void* context, unsigned stream, void* returned, size_t size, size_t filled) {
  (void)context, (void)stream, (void)size, (void)filled;
  ++*(returned == buffer ? &own_buffers : &foreign_buffers);
}

// As torch.profiler does, it never subscribes.
int profile(void) { return cuptiActivityRegisterCallbacks(lend, take_back) || cuptiActivityEnable(10); }
#else
int cuMemcpySoon(uint64_t to, uint64_t from, size_t size);

int copy(uint64_t to, uint64_t from, size_t size) { return cuMemcpySoon(to, from, size); }
#endif
