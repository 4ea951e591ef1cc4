#define _GNU_SOURCE
#include "shim/evict/foreign.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void park(void* unused) {
  (void)unused;
  for (;;) pause();
}

void call_evictor(cugate_evictor evictor, const cugate_pressure* pressure, void* user) {
  pthread_cleanup_push(park, NULL);
  evictor(pressure, user);
  pthread_cleanup_pop(0);
}

static void* find(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (!address) dlerror();
  return address;
}

#define PYTHON(result, name, ...) result (*const name)(__VA_ARGS__) = (result(*)(__VA_ARGS__))find(#name)

bool python_is_running(void) {
  PYTHON(int, Py_IsInitialized, void);
  return Py_IsInitialized && Py_IsInitialized();
}

static void run_source(const cugate_pressure* unused, void* argument) {
  enum { file_input = 257 };
  struct python_job* job = argument;
  PYTHON(int, PyGILState_Ensure, void);
  PYTHON(void, PyGILState_Release, int);
  PYTHON(void*, PyDict_New, void);
  PYTHON(void*, PyDict_GetItemString, void*, const char*);
  PYTHON(void*, PyRun_StringFlags, const char*, int, void*, void*, void*);
  PYTHON(const char*, PyUnicode_AsUTF8, void*);
  PYTHON(void, PyErr_Clear, void);
  PYTHON(void, Py_DecRef, void*);
  (void)unused;
  if (!PyGILState_Ensure || !PyGILState_Release || !PyDict_New || !PyDict_GetItemString || !PyRun_StringFlags ||
      !PyUnicode_AsUTF8 || !PyErr_Clear || !Py_DecRef || !python_is_running()) {
    return;
  }
  const int state = PyGILState_Ensure();
  void* names = job->go_ahead(job->argument) ? PyDict_New() : NULL;
  if (names) {
    Py_DecRef(PyRun_StringFlags(job->source, file_input, names, names, NULL));
    PyErr_Clear();
    void* result = PyDict_GetItemString(names, "result");
    const char* text = result ? PyUnicode_AsUTF8(result) : NULL;
    if (text) snprintf(job->result, sizeof job->result, "%s", text);
    Py_DecRef(names);
  }
  PyErr_Clear();
  PyGILState_Release(state);
}

void run_python(struct python_job* job) { call_evictor(run_source, NULL, job); }
