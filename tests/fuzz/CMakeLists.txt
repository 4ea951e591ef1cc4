# Only tools/dev checks builds this, since it needs clang's libFuzzer. Elsewhere the target gives clang-tidy its flags.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz PRIVATE cugate_admission cugate_live cugate_report)
