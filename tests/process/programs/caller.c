/* Makes a call from a library of its own, which the build names after PyTorch's allocator. */
#include <stdint.h>

typedef int (*Function)(uint64_t, uint64_t, uint64_t, uint64_t);

int call(Function function, uint64_t a, uint64_t b, uint64_t c, uint64_t d) { return function(a, b, c, d); }
