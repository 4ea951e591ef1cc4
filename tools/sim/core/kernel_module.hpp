// Plays the kernel module: it keeps this process's channel groups, and tells the scheduler their time slice.
//
// Any thread may call it, with or without the driver's lock. Its own lock comes after that one.
#pragma once

namespace cugate::sim {

// Has the signature of ioctl. A call on any descriptor but rm::descriptor goes to Linux.
int serve_ioctl(int descriptor, unsigned long request, void* argument);

}  // namespace cugate::sim
