/* An NSS module that knows one group, as a directory server would. */
#include <grp.h>
#include <nss.h>
#include <stddef.h>
#include <string.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): glibc chooses the name. */
__attribute__((visibility("default"))) enum nss_status _nss_lab_getgrnam_r(const char* name, struct group* entry) {
  static char* nobody[] = {NULL};
  if (strcmp(name, "lab users") != 0) return NSS_STATUS_NOTFOUND;
  *entry = (struct group){.gr_name = "lab users", .gr_passwd = "x", .gr_gid = 64200, .gr_mem = nobody};
  return NSS_STATUS_SUCCESS;
}
