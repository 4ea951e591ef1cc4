#include "shim/contexts/live_graphs.hpp"

namespace cugate::contexts {

void LiveGraphs::capture_began(CUstream stream, CUgraph into) {
  const std::lock_guard lock(mutex_);
  supplied_.erase(stream);
  if (into != nullptr) supplied_.emplace(stream, into);
}

void LiveGraphs::capture_ended(CUstream stream, CUgraph graph) {
  const std::lock_guard lock(mutex_);
  const auto supplied = supplied_.extract(stream);
  if (!supplied || supplied.mapped() != graph) graphs_.insert(graph);
  captured_ = true;
}

void LiveGraphs::created(CUgraph graph) {
  const std::lock_guard lock(mutex_);
  graphs_.insert(graph);
}

void LiveGraphs::destroyed(CUgraph graph) {
  const std::lock_guard lock(mutex_);
  if (const auto known = graphs_.find(graph); known != graphs_.end()) graphs_.erase(known);
  forget_captures_if_empty();
}

void LiveGraphs::created(CUgraphExec exec, CUcontext context) {
  const std::lock_guard lock(mutex_);
  executables_.emplace(exec, context);
}

void LiveGraphs::destroyed(CUgraphExec exec) {
  const std::lock_guard lock(mutex_);
  if (const auto known = executables_.find(exec); known != executables_.end()) executables_.erase(known);
  forget_captures_if_empty();
}

void LiveGraphs::forget_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(executables_, [&](const auto& each) { return each.second == context; });
  forget_captures_if_empty();
}

void LiveGraphs::lose_track() {
  const std::lock_guard lock(mutex_);
  lost_ = true;
}

bool LiveGraphs::any_captured() const {
  const std::lock_guard lock(mutex_);
  return captured_ || lost_;
}

void LiveGraphs::forget_captures_if_empty() { captured_ = captured_ && !(graphs_.empty() && executables_.empty()); }

}  // namespace cugate::contexts
