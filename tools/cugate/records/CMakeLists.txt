cugate_folder(records cugate_config cugate_log cugate_passwd cugate_text)
# In a larger file GCC stops inlining the parser's parts, which then takes twice as long.
set_source_files_properties(json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
