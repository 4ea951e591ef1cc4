file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cugate SHARED ${sources})
target_link_libraries(cugate PRIVATE cugate_process)
# Each hook calls into glibc three times, and a jump through the PLT would be a miss in the instruction cache.
target_compile_options(cugate PRIVATE -fno-plt)
target_precompile_headers(cugate REUSE_FROM precompiled)
set_target_properties(cugate PROPERTIES CXX_VISIBILITY_PRESET hidden LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# It lives in programs of any age, so it brings its own C++ runtime, and shows them nothing of it.
target_link_options(cugate PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--exclude-libs=ALL,--gc-sections,-z,defs,-z,now,-z,nodelete)
