// Who runs this process, and whether its caller can be trusted. Any thread.
#pragma once

#include <optional>
#include <string>

namespace cugate::base {

// Whether the program has privileges that its caller lacks: it is set-user-ID, set-group-ID or has capabilities.
// Its environment is then the caller's, and may choose nothing. The library reads variables with secure_getenv alone.
bool is_privileged();

struct Account {
  std::string name;
  std::string home;
};

// The effective user's line in /etc/passwd. Not getpwuid, which loads NSS modules into the program, leaves their
// sockets among its descriptors, and can wait for a directory server.
std::optional<Account> local_account();

}  // namespace cugate::base
