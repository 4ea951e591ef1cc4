// Preloaded beside cugate, this sees every instruction that writes to a board. It kills or stops the process right
// after the first write at which no victim has been struck yet. So kill points need no special build, and none is
// forgotten.
//
// cugate gets a read-only view of the board. When a write faults, the registers that point into the view are moved to
// a writable twin for a single step. The view never becomes writable, so no other thread's write slips through.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

// A view and its twin each lie in the middle of a span, since a base register may point a little outside the board.
enum {
  span = 8 << 20,
  margin = 1 << 20,
  most_boards = 16,
  most_objects = 64,
  most_writes = 1 << 16,
  most_points = 1 << 17,
  trap_flag = 0x100
};

// The file TRIPWIRE, which the test shares. An instruction is known by its offset in its library.
struct Wire {
  // The test writes these. An instruction is one kill point. Besides, in each scene, so is each of its first few
  // executions: `own_executions` of those that write to the victim's slot, and `public_executions` of the others.
  uint32_t signal, scene, own_executions, public_executions, slot_size;
  uint32_t tripped, count;  // `tripped` counts the writes up to the strike
  struct {
    uint32_t instruction, offset;
  } writes[most_writes];
};

// The file TRIPWIRE_STRUCK, which all victims share: a hash set of the points that have been taken.
static _Atomic uint64_t* struck;
static struct Wire* wire;
static char* views;  // the twins follow the last
static atomic_uint boards;
static atomic_flag stepping = ATOMIC_FLAG_INIT;  // guards what follows
static uintptr_t bases[most_objects], stepped;
static const long to_twin = (long)span * most_boards;

static void move_registers(greg_t* registers, const char* from, long by) {
  for (int i = REG_R8; i < REG_RSP; ++i) {
    if ((uintptr_t)registers[i] - (uintptr_t)from < (uintptr_t)to_twin) registers[i] += by;
  }
}

static void before_write(int number, siginfo_t* info, void* state) {
  ucontext_t* context = state;
  greg_t* registers = context->uc_mcontext.gregs;
  const uintptr_t place = (uintptr_t)info->si_addr - (uintptr_t)views;
  if (place >= (uintptr_t)to_twin || (registers[REG_EFL] & trap_flag) != 0) {
    signal(number, SIG_DFL);  // a real crash
    return;
  }
  while (atomic_flag_test_and_set(&stepping)) sched_yield();
  stepped = UINTPTR_MAX;
  for (int i = 0; i < most_objects; ++i) {
    if (registers[REG_RIP] - bases[i] < stepped) stepped = registers[REG_RIP] - bases[i];
  }
  if (wire->count == most_writes) abort();
  wire->writes[wire->count].instruction = stepped;
  wire->writes[wire->count++].offset = place % span - margin;
  move_registers(registers, views, to_twin);
  registers[REG_EFL] |= trap_flag;
  sigdelset(&context->uc_sigmask, SIGTRAP);  // cugate's threads block it
}

// Returns false if another victim has taken this point.
static int take(uint64_t point) {
  for (uint64_t i = 0; i < most_points; ++i) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&struck[(point % (most_points - 1) + i) % most_points], &found, point)) return 1;
    if (found == point) return 0;
  }
  abort();
}

static int take_last_write(void) {
  uint64_t execution = 0;
  for (uint32_t i = 0; i < wire->count; ++i) execution += wire->writes[i].instruction == stepped;
  // A process's first write claims its slot.
  const int own = wire->writes[wire->count - 1].offset / wire->slot_size == wire->writes[0].offset / wire->slot_size;
  const int is_new = take(stepped);
  if (execution > (own ? wire->own_executions : wire->public_executions)) return is_new;
  return take((uint64_t)wire->scene << 56 | execution << 32 | stepped) || is_new;
}

static void after_write(int number, siginfo_t* info, void* state) {
  (void)number, (void)info;
  greg_t* registers = ((ucontext_t*)state)->uc_mcontext.gregs;
  move_registers(registers, views + to_twin, -to_twin);
  registers[REG_EFL] &= ~trap_flag;
  if (!wire->tripped && take_last_write()) {
    wire->tripped = wire->count;
    raise((int)wire->signal);
  }
  atomic_flag_clear(&stepping);
}

static void* real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  return (void*)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

static int note_base(struct dl_phdr_info* object, size_t size, void* count) {
  (void)size;
  bases[*(int*)count] = object->dlpi_addr;
  return ++*(int*)count == most_objects;
}

static void* share(const char* variable, size_t size) {
  const char* path = getenv(variable);
  const int file = path ? open(path, O_RDWR) : -1;
  void* memory = real_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) abort();
  close(file);
  return memory;
}

__attribute__((constructor)) static void lay(void) {
  wire = share("TRIPWIRE", sizeof *wire);
  struck = share("TRIPWIRE_STRUCK", most_points * sizeof *struck);
  views = real_mmap(NULL, 2 * to_twin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (views == MAP_FAILED) abort();
  dl_iterate_phdr(note_base, &(int){0});
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = before_write, .sa_flags = SA_SIGINFO}, NULL);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_write, .sa_flags = SA_SIGINFO}, NULL);
}

void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  char magic[8];
  if (file < 0 || pread(file, magic, sizeof magic, 0) != sizeof magic || memcmp(magic, "cugateBD", sizeof magic) != 0) {
    return real_mmap(address, size, protection, flags, file, offset);
  }
  const unsigned index = boards++;
  if (index >= most_boards || size > span - 2 * margin) abort();
  char* view = views + (size_t)index * span + margin;
  real_mmap(view + to_twin, size, protection, flags | MAP_FIXED, file, offset);
  madvise(view + to_twin, size, MADV_DONTFORK);
  return real_mmap(view, size, PROT_READ, flags | MAP_FIXED, file, offset);
}

// cugate maps a page of the board again for the GPU, whose writes are not the process's.
void* mremap(void* address, size_t old_size, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : NULL;
  va_end(rest);
  const long by = (uintptr_t)address - (uintptr_t)views < (uintptr_t)to_twin ? to_twin : 0;
  return (void*)syscall(SYS_mremap, (char*)address + by, old_size, size, flags, target);
}
