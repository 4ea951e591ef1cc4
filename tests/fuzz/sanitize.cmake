# Turns a build by clang into one for a sanitizer. The presets `address` and `thread` include this file, and set
# CUGATE_SANITIZER to `address`, which brings undefined behaviour and the fuzzer with it, or to `thread`.

if(CUGATE_SANITIZER STREQUAL "address")
  # The two that are left out need type information that a library with hidden symbols does not share.
  set(sanitize -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unchecked_sources.txt)
else()
  set(sanitize -fsanitize=${CUGATE_SANITIZER})
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_LIST_DIR}/visible_locks.hpp>)
endif()
add_compile_options(-O0 -gline-tables-only -gdwarf-4 ${sanitize})
add_compile_definitions(_GLIBCXX_ASSERTIONS)

function(adapt_targets)
  # The runtime is preloaded. It must see the C++ runtime's locks and exceptions, so the library brings none of its own.
  set_target_properties(cugate PROPERTIES LINK_OPTIONS
                        "LINKER:--version-script=${PROJECT_SOURCE_DIR}/shim/hooks/exports.map")
  # The runtime starts by calling dlsym, which is cugate's, before any instrumented code can run.
  foreach(source shim/hooks/loader.cpp shim/driver/library.cpp)
    get_filename_component(folder ${source} DIRECTORY)
    set_source_files_properties(${source} DIRECTORY ${folder}
                                PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all" SKIP_UNITY_BUILD_INCLUSION ON)
  endforeach()
  if(NOT CUGATE_TESTS)
    return()
  endif()

  foreach(name admission board config gate ledger live records report text)
    target_compile_options(cugate_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  target_link_options(fuzz PRIVATE ${sanitize} -fsanitize=fuzzer)
  target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
  get_directory_property(programs DIRECTORY tests/unit BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM programs unit_tests catch_main)
  foreach(program IN LISTS programs)
    target_link_options(${program} PRIVATE ${sanitize})
  endforeach()
  get_target_property(kind catch_main TYPE)
  if(kind STREQUAL "STATIC_LIBRARY")
    target_compile_options(catch_main PRIVATE -fno-sanitize=all -g0)  # instrumenting it would take longer than all else
  endif()
endfunction()
cmake_language(DEFER CALL adapt_targets)
