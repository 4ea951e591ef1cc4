#include "shim/contexts/captures.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "shim/driver/cuda.hpp"

namespace cugate::contexts {

bool Captures::Origin::is(CUstream other) const {
  return stream == other && (stream != CU_STREAM_PER_THREAD || thread == std::this_thread::get_id());
}

bool Captures::ask_driver(CUstream stream) {
  auto status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver::cuda().cuStreamIsCapturing(stream, &status);
  return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

void Captures::change(auto step) {
  const std::lock_guard lock(mutex_);
  step();
  uncertain_ = lost_ || std::any_of(open_.begin(), open_.end(), std::mem_fn(&Origin::to_graphics));
  count_ = open_.size() + (lost_ ? 1 : 0);
}

void Captures::erase_if(auto predicate) {
  change([&] { std::erase_if(open_, predicate); });
}

void Captures::beginning(CUstream stream, CUcontext context) {
  change([&] { open_.push_back({stream, context, std::this_thread::get_id()}); });
}

void Captures::not_begun(CUstream stream) {
  bool first = true;  // an earlier capture on the stream may be why
  erase_if([&](const Origin& origin) { return origin.is(stream) && std::exchange(first, false); });
}

void Captures::ending(CUstream stream) {
  if (!ask_driver(stream)) forget_stream(stream);
}

void Captures::goes_to_graphics(CUstream stream) {
  change([&] {
    for (Origin& origin : open_) origin.to_graphics |= origin.is(stream);
  });
}

void Captures::lose_track() {
  change([&] { lost_ = true; });
}

bool Captures::any_seen() {
  const std::lock_guard lock(mutex_);
  return !open_.empty();
}

void Captures::forget_stream(CUstream stream) {
  erase_if([&](const Origin& origin) { return origin.is(stream); });
}

void Captures::forget_context(CUcontext context) {
  erase_if([&](const Origin& origin) { return origin.context == context; });
}

}  // namespace cugate::contexts
