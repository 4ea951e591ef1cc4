#include "shim/spill/move.hpp"

#include "shim/base/guards.hpp"

namespace cugate::spill {
namespace {

using driver::cuda;

constexpr std::size_t most_copies = 64;

// Adds the time until the end of the scope to `sum`.
base::OnExit timing(Duration& sum) {
  return base::OnExit([&sum, began = base::now()] { sum += base::now() - began; });
}

}  // namespace

log::Fields MoveStats::record(log::Fields fields) const {
  fields.number("bytes", bytes).number("chunks", chunks).time("drain_us", draining).time("create_us", creating);
  fields.time("map_us", mapping).time("copy_us", copying);
  return failure ? fields.text("error", failure->what()) : fields;
}

Move::Move(Mover& mover, MoveStats& stats, Duration patience)
    : mover_(mover),
      stats_(stats),
      halt_(mover.access, patience, mover.gate.rules().max_wait),
      current_(copy_stream_.context != nullptr ? copy_stream_.context
                                               : mover.contexts.first_on(mover.gpu.device.ordinal)) {
  stats_.draining += base::now() - began_;
  if (!current_) throw Failure("the process has no context", CUDA_ERROR_NOT_READY);
  if (copy_stream_.context != nullptr) return;
  must(cuda().cuStreamCreateWithPriority(&copy_stream_.stream, CU_STREAM_NON_BLOCKING, 0), "cuStreamCreate");
  copy_stream_.context = driver::current_context();
}

void Move::await_oldest() {
  const Time began = base::now();
  const CUresult result = cuda().cuEventSynchronize(copies_.front().done);
  stats_.copying += base::now() - began;
  commit(result);
}

void Move::finish() {
  while (!copies_.empty()) await_oldest();
}

void Move::poll() {
  while (!copies_.empty()) {
    const CUresult result = cuda().cuEventQuery(copies_.front().done);
    if (result == CUDA_ERROR_NOT_READY) return;
    commit(result);
  }
}

// Enough is queued to keep the link busy through any one step of the host's.
void Move::limit_queue() {
  poll();
  while (copies_.size() >= most_copies || (copies_.size() > 2 && under_way_ >= 4 * store_.usual_chunk())) {
    await_oldest();
  }
}

bool Move::spill(Chunk& chunk) {
  limit_queue();
  Copy copy{&chunk, store_.pages().take(chunk.size())};
  if (copy.page) {
    stats_.prepared += chunk.size();
  } else {
    try {
      const auto timed = timing(stats_.creating);
      copy.page = store_.pages().create(chunk.size());
    } catch (const Failure& failure) {
      report(mover_.gpu, "not everything could be spilled", failure);
      if (failure.result != CUDA_ERROR_OUT_OF_MEMORY) stats_.failure = failure;
      return false;
    }
  }
  start(std::move(copy));
  return true;
}

bool Move::restore(Chunk& chunk) {
  limit_queue();
  Copy copy{&chunk};
  try {
    const auto timed = timing(stats_.creating);
    copy.device = std::make_unique<Handle>(chunk.size(), chunk.properties());
  } catch (const Failure& failure) {
    if (failure.result != CUDA_ERROR_OUT_OF_MEMORY) stats_.failure = failure;
    return false;
  }
  start(std::move(copy));
  return true;
}

void Move::start(Copy copy) {
  try {
    enqueue(copy);
  } catch (const Failure& failure) {
    return abandon(copy, failure);
  }
  under_way_ += copy.chunk->size();
  copies_.push_back(std::move(copy));
}

void Move::enqueue(Copy& copy) {
  Chunk& chunk = *copy.chunk;
  const auto timed = timing(stats_.mapping);
  if (copy.device) chunk.begin_return(*copy.device);
  CUdeviceptr on_gpu = chunk.open_address();
  if (on_gpu == 0) {
    const Handle& handle = copy.device ? *copy.device : chunk.handle();
    copy.window = std::make_unique<Window>(handle, chunk.size(), mover_.gpu.device.ordinal);
    on_gpu = copy.window->address();
  }
  if (copy_stream_.events.empty()) {
    must(cuda().cuEventCreate(&copy.done, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  } else {
    copy.done = copy_stream_.events.back();
    copy_stream_.events.pop_back();
  }
  must(copy.device ? cuda().cuMemcpyAsync(on_gpu, chunk.host_address(), chunk.size(), copy_stream_.stream)
                   : cuda().cuMemcpyAsync(copy.page->address(), on_gpu, chunk.size(), copy_stream_.stream),
       "cuMemcpyAsync");
  must(cuda().cuEventRecord(copy.done, copy_stream_.stream), "cuEventRecord");
}

void Move::commit(CUresult result) {
  Copy copy = std::move(copies_.front());
  copies_.pop_front();
  under_way_ -= copy.chunk->size();
  try {
    must(result, "the wait for a copy");
    const auto timed = timing(stats_.mapping);
    copy.window.reset();
    copy.device ? copy.chunk->end_return(std::move(copy.device)) : copy.chunk->leave_for(copy.page);
  } catch (const Failure& failure) {
    return abandon(copy, failure);
  }
  copy_stream_.events.push_back(copy.done);
  stats_.bytes += copy.chunk->size();
  ++stats_.chunks;
}

// Its copy may still be running, and neither end may go before that has ended.
void Move::abandon(Copy& copy, const Failure& failure) {
  if (!stats_.failure) stats_.failure = failure;
  if (cuda().cuStreamSynchronize(copy_stream_.stream) != CUDA_SUCCESS) cuda().cuCtxSynchronize();
  if (copy.done != nullptr) copy_stream_.events.push_back(copy.done);
  if (copy.device) copy.chunk->cancel_return();
  if (copy.page) store_.pages().give(std::move(copy.page));
}

}  // namespace cugate::spill
