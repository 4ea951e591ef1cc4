/* The C frames through which cugate enters other people's code.
 *
 * Python ends a thread that wants the GIL at exit by forced unwinding, which aborts in C++ frames. These functions stop
 * the unwinding and park the thread for good instead.
 */
#pragma once

#include <cugate/cugate.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A C++ exception passes through. The thread must end after one. */
void call_evictor(cugate_evictor evictor, const cugate_pressure* pressure, void* user);

/* Whether the process has a Python that is initialised and not finalising. */
bool python_is_running(void);

struct python_job {
  const char* source;
  bool (*go_ahead)(void* argument); /* asked once the GIL is held */
  void* argument;
  char result[512]; /* the text that the source left in `result` */
};

/* Runs the source with the GIL, in a namespace of its own. */
void run_python(struct python_job* job);

#ifdef __cplusplus
}
#endif
