cugate_folder(evict cugate_admission cugate_api)
target_compile_definitions(cugate_evict PUBLIC CUGATE_IMPLEMENTATION)
# With exceptions on, a C++ exception would run the cleanup handler too, and park the thread.
set_source_files_properties(foreign.c PROPERTIES COMPILE_OPTIONS -fno-exceptions)
