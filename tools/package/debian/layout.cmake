# cpack runs this on the installed tree. Debian's zsh reads another folder, and its man pages are compressed.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  execute_process(COMMAND gzip -9n ${share}/man/man1/cugate.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
