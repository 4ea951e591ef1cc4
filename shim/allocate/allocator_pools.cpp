// The Allocator's part for stream-ordered pools and graphs, which take memory in steps of the driver's choosing.

#include "shim/admission/explain.hpp"
#include "shim/allocate/allocator.hpp"
#include "shim/base/wait.hpp"
#include "shim/driver/guards.hpp"

namespace cugate::allocate {
namespace {

// How far past the limit or the quota the last such step may end.
Size leeway(Size limit) { return limit / 200; }

}  // namespace

// After a pool or the graphs' memory has grown.
bool Allocator::keeps_limit(Size wanted) {
  const auto fits = [&] { return ledger_.room(leeway(ledger_.bound()) + 1) != 0; };
  if (fits()) return true;
  probe_.measure();
  if (fits()) return true;
  const bool past_limit = ledger_.limit() != 0 && ledger_.group_used() > ledger_.limit();
  queue_.log(wanted, past_limit ? "limit" : "quota", {});
  past_limit ? admission::explain_limit(gpu_, wanted) : admission::explain_quota(gpu_);
  return false;
}

// A pool's spare may be in pieces, or wait for a stream, and then the pool grows by the whole request. So under a limit
// only the leeway's worth of it is relied on, and the rest is given back first where that makes the difference.
Size Allocator::most_growth(const PoolRequest& request) {
  const Size limit = ledger_.bound();
  if (limit == 0)
    return ledger::may_have_claims(gpu_.slot()) ? excess(request.size, ledger::Pools::spare(request.pool))
                                                : request.size;
  Size growth = 0;
  const auto trimming_would_help = [&] {
    const Size spare = ledger::Pools::spare(request.pool);
    growth = excess(request.size, std::min(spare, leeway(limit)));
    const Size room = ledger_.room();
    return growth > room && request.size <= room + spare && caches_.can_release();
  };
  if (!trimming_would_help()) return growth;
  caches_.trim();
  if (!trimming_would_help()) return growth;
  await_stream(request.stream);
  caches_.trim();
  trimming_would_help();
  return growth;
}

// The stream may be waiting for something that this thread has yet to do.
void Allocator::await_stream(CUstream stream) const {
  const driver::RelaxedCapture relaxed;
  const Time deadline = base::now() + std::max<Duration>(patience(), 1s);
  if (!base::wait_until(deadline, [&] { return driver::cuda().cuStreamQuery(stream) != CUDA_ERROR_NOT_READY; })) return;
  driver::cuda().cuStreamSynchronize(stream);  // only after this must a trim count the stream's frees
}

CUresult Allocator::allocate_from_pool(PoolRequest request, const Attempt& attempt) {
  if (request.pool == nullptr) request.pool = pools_.current();
  if (request.pool == nullptr) return attempt();
  if (ledger_.bound() != 0) pools_.update(request.pool);
  const Size size = most_growth(request);
  const Size before = ledger_.used();
  const auto grow = [&] {
    const CUresult result = attempt();
    if (result == CUDA_SUCCESS) pools_.update(request.pool);
    return result;
  };
  const CUresult result = allocate_or_wait(size, std::cref(grow)).result;
  // What the pool had already is the program's to use, even where a refused step has left it past the limit.
  if (result != CUDA_SUCCESS || (size == 0 && ledger_.used() <= before)) return result;
  check_threshold(0);
  if (keeps_limit(request.size)) return result;
  const driver::RelaxedCapture relaxed;
  driver::cuda().cuMemFreeAsync(std::exchange(*request.address, 0), request.stream);
  release_caches();
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult Allocator::allocate_in_graph(Size size, const Attempt& attempt) {
  const CUresult result = allocate_lazily(excess(size, pools_.graph_reserved()), attempt).result;
  if (result == CUDA_SUCCESS) pools_.note_graph_allocation(size);
  return result;
}

CUresult Allocator::run_graph(CUgraphExec exec, CUstream stream, const Attempt& attempt) {
  const auto rescued = [&](const Attempt& call) {
    const CUresult result = call();
    return result == CUDA_ERROR_OUT_OF_MEMORY ? queue_.allocate(pools_.graph_allocation(), patience(), call) : result;
  };
  if (ledger_.bound() == 0) return rescued(attempt);
  // A launch cannot be taken back, so an upload shows first what it will take.
  const Size before = pools_.graph_reserved();
  if (rescued([&] { return driver::cuda().cuGraphUpload(exec, stream); }) == CUDA_ERROR_OUT_OF_MEMORY)
    return CUDA_ERROR_OUT_OF_MEMORY;
  if (const Size grown = excess(pools_.graph_reserved(), before); grown != 0) {
    pools_.refresh();
    if (!keeps_limit(grown)) {
      release_caches();
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
  }
  return attempt();
}

}  // namespace cugate::allocate
