#include "shim/memory/spill/move.hpp"

namespace cugate::memory::spill {
namespace {

using driver::cuda;

constexpr std::size_t most_flights = 64;

class Timed {
 public:
  explicit Timed(Duration& sum) : sum_(sum) {}
  Timed(const Timed&) = delete;
  ~Timed() { sum_ += base::now() - began_; }

 private:
  Duration& sum_;
  Time began_ = base::now();
};

}  // namespace

void Effort::add_to(log::Fields& fields) const {
  fields.number("bytes", bytes).number("chunks", chunks).time("drain_us", draining).time("create_us", creating);
  fields.time("map_us", mapping).time("copy_us", copying);
  if (failure) fields.text("error", failure->what());
}

Move::Move(Store& store, Link& link, Effort& effort, Duration patience)
    : store_(store),
      link_(link),
      effort_(effort),
      halt_(store.traffic(), patience, store.site().gate.rules().max_wait),
      current_(link.context != nullptr ? link.context : store.site().context()) {
  effort_.draining += base::now() - began_;
  if (!current_) throw Refusal("the process has no context", CUDA_ERROR_NOT_READY);
  if (link_.context != nullptr) return;
  must(cuda().cuStreamCreateWithPriority(&link_.stream, CU_STREAM_NON_BLOCKING, 0), "cuStreamCreate");
  cuda().cuCtxGetCurrent(&link_.context);
}

void Move::await_oldest() {
  const Time began = base::now();
  const CUresult result = cuda().cuEventSynchronize(flights_.front().done);
  effort_.copying += base::now() - began;
  land(result);
}

void Move::finish() {
  while (!flights_.empty()) await_oldest();
}

void Move::poll() {
  while (!flights_.empty()) {
    const CUresult result = cuda().cuEventQuery(flights_.front().done);
    if (result == CUDA_ERROR_NOT_READY) return;
    land(result);
  }
}

// Enough is queued to keep the link busy through any one step of the host's.
void Move::make_way() {
  poll();
  while (flights_.size() >= most_flights ||
         (flights_.size() > 2 && under_way_ >= 4 * chunk_size(store_.site().device.capacity))) {
    await_oldest();
  }
}

bool Move::spill(Chunk& chunk) {
  make_way();
  Flight flight{&chunk, store_.pages().take(chunk.size())};
  if (flight.page) {
    effort_.prepared += chunk.size();
  } else {
    try {
      const Timed timed(effort_.creating);
      flight.page = store_.pages().create(chunk.size());
    } catch (const Refusal& refusal) {
      store_.complain("not everything could be spilled", refusal);
      if (refusal.result != CUDA_ERROR_OUT_OF_MEMORY) effort_.failure = refusal;
      return false;
    }
  }
  take_off(std::move(flight));
  return true;
}

bool Move::restore(Chunk& chunk) {
  make_way();
  Flight flight{&chunk};
  try {
    const Timed timed(effort_.creating);
    flight.device = std::make_unique<Handle>(chunk.size(), chunk.properties());
  } catch (const Refusal& refusal) {
    if (refusal.result != CUDA_ERROR_OUT_OF_MEMORY) effort_.failure = refusal;
    return false;
  }
  take_off(std::move(flight));
  return true;
}

void Move::take_off(Flight flight) {
  try {
    copy(flight);
  } catch (const Refusal& refusal) {
    return abandon(flight, refusal);
  }
  under_way_ += flight.chunk->size();
  flights_.push_back(std::move(flight));
}

void Move::copy(Flight& flight) {
  Chunk& chunk = *flight.chunk;
  const Timed timed(effort_.mapping);
  if (flight.device) chunk.begin_return(*flight.device);
  CUdeviceptr on_gpu = chunk.open_address();
  if (on_gpu == 0) {
    const Handle& handle = flight.device ? *flight.device : chunk.handle();
    flight.window = std::make_unique<Window>(handle, chunk.size(), store_.site().device.ordinal);
    on_gpu = flight.window->address();
  }
  if (link_.events.empty()) {
    must(cuda().cuEventCreate(&flight.done, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  } else {
    flight.done = link_.events.back();
    link_.events.pop_back();
  }
  must(flight.device ? cuda().cuMemcpyAsync(on_gpu, chunk.host_address(), chunk.size(), link_.stream)
                     : cuda().cuMemcpyAsync(flight.page->address(), on_gpu, chunk.size(), link_.stream),
       "cuMemcpyAsync");
  must(cuda().cuEventRecord(flight.done, link_.stream), "cuEventRecord");
}

void Move::land(CUresult result) {
  Flight flight = std::move(flights_.front());
  flights_.pop_front();
  under_way_ -= flight.chunk->size();
  try {
    must(result, "the wait for a copy");
    const Timed timed(effort_.mapping);
    flight.window.reset();
    flight.device ? flight.chunk->end_return(std::move(flight.device)) : flight.chunk->leave_for(flight.page);
  } catch (const Refusal& refusal) {
    return abandon(flight, refusal);
  }
  link_.events.push_back(flight.done);
  effort_.bytes += flight.chunk->size();
  ++effort_.chunks;
}

// Its copy may still be running, and neither end may go before that has ended.
void Move::abandon(Flight& flight, const Refusal& refusal) {
  if (!effort_.failure) effort_.failure = refusal;
  if (cuda().cuStreamSynchronize(link_.stream) != CUDA_SUCCESS) cuda().cuCtxSynchronize();
  if (flight.done != nullptr) link_.events.push_back(flight.done);
  if (flight.device) flight.chunk->cancel_return();
  if (flight.page) store_.pages().give(std::move(flight.page));
}

}  // namespace cugate::memory::spill
