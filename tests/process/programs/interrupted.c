// interrupted N: a signal handler calls exit(7) at the Nth moment at which the main thread has just taken a lock inside
// cugate, and an exit handler then cleans up as a CUDA runtime does. If there are fewer, it prints how many there were.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local int counting;
static long locks, fatal_lock;
static CUdeviceptr block;
static CUstream stream;

static void note_lock(const void* caller) {
  Dl_info where;
  if (!counting || !dladdr(caller, &where) || !strstr(where.dli_fname, "libcugate")) return;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  if (sigismember(&blocked, SIGTERM)) return;  // no handler can run under this one
  if (++locks == fatal_lock) raise(SIGTERM);
}

// The program's own definition comes before glibc's, for every library.
int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static int (*next)(pthread_mutex_t*);
  if (!next) next = (int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_lock");
  const int result = next(mutex);
  note_lock(__builtin_return_address(0));
  return result;
}

static void leave(int number) {
  (void)number;
  counting = 0;
  exit(7);  // NOLINT(bugprone-signal-handler): programs do
}

static void clean_up(void) {
  if (block) cuMemFree(block);
  if (stream) cuStreamDestroy(stream);
  cuDevicePrimaryCtxRelease(0);
}

int main(int count, char** words) {
  CUcontext context = NULL;
  CUmodule module = NULL;
  CUfunction kernel = NULL;
  fatal_lock = count > 1 ? strtol(words[1], NULL, 10) : 0;
  signal(SIGTERM, leave);
  atexit(clean_up);  // runs after cugate's handler
  if (cuInit(0)) return 1;
  atexit(clean_up);  // and before it
  counting = 1;
  const int failed = cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                     cuModuleLoadData(&module, "") || cuModuleGetFunction(&kernel, module, "k") ||
                     cuStreamCreate(&stream, 0) || cuMemAlloc(&block, 1 << 20) ||
                     cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
  const long before_loop = locks;
  for (int i = 0; i < 100 && !failed; ++i) cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
  counting = 0;
  printf("%ld %ld\n", before_loop, locks - before_loop);
  return failed;
}
