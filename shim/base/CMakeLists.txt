# Only fmt's headers are used: the packaged target would link its shared library into the preloaded one.
find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
cugate_folder(base)
target_include_directories(cugate_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
