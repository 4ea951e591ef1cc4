// The lines on stderr that say why a process does not get memory, and what would help. A process gets one line for a
// wait and one for a failure, however many it has, since a program may fail in a loop. Any thread may call these.
#pragma once

#include "shim/ledger/own_gpu.hpp"

namespace cugate::admission {

// Under `queue`.
void explain_wait(const ledger::OwnGpu& gpu, const ledger::PeerSnapshot& peers, Usage usage);
void explain_never_fits(const ledger::OwnGpu& gpu, const ledger::Peer& me, Size size);

// For an allocation that would fit an empty GPU. Silent if the process is alone.
void explain_failure(const ledger::OwnGpu& gpu, const ledger::PeerSnapshot& peers, Usage usage, Size size);
void explain_limit(const ledger::OwnGpu& gpu, Size size);
void explain_quota(const ledger::OwnGpu& gpu);

}  // namespace cugate::admission
