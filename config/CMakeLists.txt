# Only the headers are used: the packaged target would link toml++'s shared library into the preloaded one.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
cugate_folder(config cugate_base)
target_include_directories(cugate_config SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
# It sets macros for toml++, which no other source may see.
set_source_files_properties(toml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The unit tests compare the examples and the reference with the table of keys.
target_compile_definitions(cugate_config INTERFACE
                           $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,unit_config>:CUGATE_SOURCE_DIR="${PROJECT_SOURCE_DIR}">)
