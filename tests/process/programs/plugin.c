// A plug-in that allocates in each of the ways that reach the driver, the first time in its constructor. With LINKED it
// is linked to the driver; without, it loads that itself, as the static runtime does.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

typedef CUresult (*Allocate)(CUdeviceptr*, size_t);

static void* from_driver(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

#ifdef LINKED
#define DRIVER(name) name
static Allocate volatile table[] = {cuMemAlloc_v2};

CUresult by_table(CUdeviceptr* address, size_t size) { return table[0](address, size); }
CUresult by_default(CUdeviceptr* address, size_t size) {
  return ((Allocate)dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"))(address, size);
}
CUresult by_next(CUdeviceptr* address, size_t size) {
  return ((Allocate)dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(address, size);
}
#else
#define DRIVER(name) ((__typeof__(&name))from_driver(#name))
#endif

CUresult by_call(CUdeviceptr* address, size_t size) { return DRIVER(cuMemAlloc_v2)(address, size); }
CUresult by_dlsym(CUdeviceptr* address, size_t size) { return ((Allocate)from_driver("cuMemAlloc_v2"))(address, size); }
CUresult by_proc_address(CUdeviceptr* address, size_t size) {
  void* found = NULL;
  DRIVER(cuGetProcAddress_v2)("cuMemAlloc", &found, 12000, 0, NULL);
  return ((Allocate)found)(address, size);
}

CUresult add_one(CUfunction add, CUdeviceptr address) {
  unsigned one = 1;
  void* parameters[] = {&address, &one, &one};
  const CUresult result = DRIVER(cuLaunchKernel)(add, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
  return result != CUDA_SUCCESS ? result : DRIVER(cuCtxSynchronize)();
}

// A name that libc has too: the plug-in must still get its own.
int getpid(void) { return -7; }
int own_getpid(void) { return getpid(); }

// Not a tail call, which would make the host the caller.
int can_open(const char* name, int mode) { return dlopen(name, mode) != NULL; }

int early = -1;

__attribute__((constructor)) static void start(void) {
  const char* size = getenv("PLUGIN_TAKES");
  if (size == NULL) return;
  CUcontext context = NULL;
  CUdeviceptr address = 0;
  DRIVER(cuInit)(0);
  DRIVER(cuDevicePrimaryCtxRetain)(&context, 0);
  DRIVER(cuCtxSetCurrent)(context);
  early = by_call(&address, strtoull(size, NULL, 10));
}
