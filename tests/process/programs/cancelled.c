// A thread with a cancellation pending joins a board, waits for a neighbour's memory, and launches. Prints how far
// it came, and where it ended.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>

static CUresult started = -1, allocated = -1, launched = -1;

static void* work(void* unused) {
  CUcontext context = NULL;
  CUmodule module = NULL;
  CUfunction kernel = NULL;
  CUdeviceptr block = 0;
  pthread_cancel(pthread_self());
  started = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
            cuModuleLoadData(&module, "") || cuModuleGetFunction(&kernel, module, "k");
  allocated = cuMemAlloc(&block, 4UL << 30);
  launched = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
  pthread_testcancel();
  return unused;
}

int main(void) {
  pthread_t thread = 0;
  void* end = NULL;
  if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, &end)) return 1;
  printf("%d %d %d %s\n", started, allocated, launched, end == PTHREAD_CANCELED ? "cancelled" : "returned");
  return 0;
}
