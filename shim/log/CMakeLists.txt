# Only the headers are used: the packaged target would link spdlog's shared library into the preloaded one.
find_path(SPDLOG_INCLUDE_DIR spdlog/logger.h REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)
cugate_folder(log cugate_base)
target_include_directories(cugate_log SYSTEM PUBLIC ${RAPIDJSON_INCLUDE_DIR})
target_include_directories(cugate_log SYSTEM PRIVATE ${SPDLOG_INCLUDE_DIR})
target_compile_definitions(cugate_log PRIVATE SPDLOG_NO_THREAD_ID SPDLOG_NO_TLS)
# GCC 12.4 finds an overrun in fmt's buffer that cannot happen.
set_source_files_properties(log.cpp PROPERTIES COMPILE_OPTIONS "-Wno-array-bounds;$<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>")
