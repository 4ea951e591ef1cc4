cugate_folder(gate cugate_board cugate_config cugate_contexts)
file(GLOB parts CONFIGURE_DEPENDS policy/*.cpp pacing/*.cpp permit/*.cpp)
target_sources(cugate_gate PRIVATE ${parts})
