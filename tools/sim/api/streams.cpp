// Streams, events, and waiting for values in memory.
#include "tools/sim/core/capture.hpp"

namespace cugate::sim {
namespace {

// What a host thread that asks about a stream waits for.
Mark end_for_host(const StreamPtr& stream) {
  forbid_capture_on(*stream);
  if (stream->is_legacy()) join_legacy(stream);
  forbid_unsafe_call();
  return end_of(stream);
}

std::shared_ptr<Event> event_for_host(CUevent handle) {
  auto event = find<Event>(handle);
  usable(*event->context);
  if (event->capture) invalidate(*event->capture, CUDA_ERROR_CAPTURED_EVENT);
  forbid_unsafe_call();
  return event;
}

void answer_query(bool done) { this_thread().answer = done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

void operate(CUstream handle, std::span<const MemoryOperation> operations) {
  const StreamPtr stream = resolve(handle);
  for (const MemoryOperation& operation : operations) make_operation(operation);
  if (stream->capture) return submit(stream, Batch{{operations.begin(), operations.end()}});
  for (const MemoryOperation& operation : operations) submit(stream, operation);
}

template <CUstreamBatchMemOpType type, class Word>
void operate_on_word(CUstream stream, CUdeviceptr address, Word value, unsigned flags) {
  MemoryOperation operation{.waitValue = {.operation = type, .address = address, .flags = flags}};
  operation.waitValue.value64 = value;
  operate(stream, {&operation, 1});
}

constexpr auto body_wait32 = operate_on_word<CU_STREAM_MEM_OP_WAIT_VALUE_32, cuuint32_t>;
constexpr auto body_wait64 = operate_on_word<CU_STREAM_MEM_OP_WAIT_VALUE_64, cuuint64_t>;
constexpr auto body_write32 = operate_on_word<CU_STREAM_MEM_OP_WRITE_VALUE_32, cuuint32_t>;
constexpr auto body_write64 = operate_on_word<CU_STREAM_MEM_OP_WRITE_VALUE_64, cuuint64_t>;

}  // namespace

SIM_API(cuStreamCreateWithPriority, CUstream* handle, unsigned flags, int priority) {
  Context& context = current_context();
  check(handle && flags <= CU_STREAM_NON_BLOCKING);
  const StreamPtr stream = create_stream(context, flags, priority);
  *handle = publish<CUstream>(stream);
  stream->shown_as = reinterpret_cast<int64_t>(*handle);
}

SIM_API(cuStreamCreate, CUstream* handle, unsigned flags) { body_cuStreamCreateWithPriority(handle, flags, 0); }

SIM_API(cuStreamDestroy, CUstream handle) {
  const StreamPtr stream = find<Stream>(handle);
  stream->destroyed = true;
  const auto capture = stream->capture;
  if (capture && capture->streams.front() == stream) abandon_capture(capture);
  withdraw<Stream>(handle);
}
SIM_ALIAS(cuStreamDestroy_v2, cuStreamDestroy);

SIM_STREAM_API(cuStreamGetPriority, CUstream stream, int* priority) { need(priority) = resolve(stream)->priority; }
SIM_STREAM_API(cuStreamGetFlags, CUstream stream, unsigned* flags) { need(flags) = resolve(stream)->flags; }
SIM_STREAM_API(cuStreamGetId, CUstream stream, unsigned long long* id) { need(id) = resolve(stream)->id; }
SIM_STREAM_API(cuStreamGetCtx, CUstream stream, CUcontext* context) {
  need(context) = resolve(stream)->context->handle();
}

#if CUDA_VERSION >= 12050
SIM_STREAM_API(cuStreamGetCtx_v2, CUstream stream, CUcontext* context, CUgreenCtx* green) {
  body_cuStreamGetCtx(stream, context);
  give(green, nullptr);
}
#endif
#if CUDA_VERSION >= 12080
SIM_STREAM_API(cuStreamGetDevice, CUstream stream, CUdevice* device) {
  need(device) = resolve(stream)->context->device;
}
#endif

SIM_STREAM_API(cuStreamSynchronize, CUstream stream) { wait_for(end_for_host(resolve(stream))); }

SIM_STREAM_API(cuStreamQuery, CUstream handle) {
  const StreamPtr stream = resolve(handle);
  const Mark end = end_for_host(stream);
  if (!end.passed()) wait_behind_blocked_launch(*stream->context);
  answer_query(end.passed());
}

SIM_STREAM_API(cuStreamWaitEvent, CUstream handle, CUevent event_handle, unsigned flags) {
  const StreamPtr stream = resolve(handle);
  const auto event = find<Event>(event_handle);
  check(flags <= CU_EVENT_WAIT_EXTERNAL);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    check(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    return submit(stream, EventWait{event});
  }
  if (stream->capture || event->capture) return capture_wait(stream, *event);
  submit(stream, event->latest());
}

SIM_API(cuEventCreate, CUevent* handle, unsigned flags) {
  const auto event = std::make_shared<Event>();
  event->context = &current_context();
  event->flags = flags;
  check(handle && flags < 8 && (!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING));
  if (flags & CU_EVENT_INTERPROCESS) event->shared = std::make_shared<SharedEvent>();
  *handle = publish<CUevent>(event);
}

SIM_API(cuIpcGetEventHandle, CUipcEventHandle* handle, CUevent event_handle) {
  const auto event = find<Event>(event_handle);
  check(event->shared != nullptr, CUDA_ERROR_INVALID_HANDLE);
  need(handle) = event->shared->handle();
}

SIM_API(cuIpcOpenEventHandle, CUevent* handle, CUipcEventHandle exported) {
  const auto event = std::make_shared<Event>();
  event->context = &current_context();
  check(handle != nullptr);
  event->flags = CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING;
  event->shared = std::make_shared<SharedEvent>(exported);
  *handle = publish<CUevent>(event);
}

SIM_API(cuEventDestroy, CUevent event) { withdraw<Event>(event); }
SIM_ALIAS(cuEventDestroy_v2, cuEventDestroy);

SIM_STREAM_API(cuEventRecordWithFlags, CUevent event_handle, CUstream handle, unsigned flags) {
  const StreamPtr stream = resolve(handle);
  const auto event = find<Event>(event_handle);
  check(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  check(flags <= CU_EVENT_RECORD_EXTERNAL);
  if (flags == CU_EVENT_RECORD_EXTERNAL) {
    check(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    return submit(stream, Record{event});
  }
  if (stream->capture) check(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (!stream->capture) join_legacy(stream);
  record(stream, event);
}

SIM_STREAM_API(cuEventRecord, CUevent event, CUstream stream) { body_cuEventRecordWithFlags(event, stream, 0); }
SIM_API(cuEventQuery, CUevent event) { answer_query(event_for_host(event)->latest().passed()); }
SIM_API(cuEventSynchronize, CUevent event) { wait_for(event_for_host(event)->latest()); }

SIM_API(cuEventElapsedTime, float* milliseconds, CUevent first, CUevent second) {
  check(milliseconds != nullptr);
  const auto start = find<Event>(first);
  const auto end = find<Event>(second);
  for (const Event* event : {start.get(), end.get()}) {
    check(!event->capture, CUDA_ERROR_CAPTURED_EVENT);
    check(event->mark.stream && !(event->flags & CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_HANDLE);
  }
  if (!start->mark.passed() || !end->mark.passed()) return answer_query(false);
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
}
#if CUDA_VERSION >= 12080
SIM_ALIAS(cuEventElapsedTime_v2, cuEventElapsedTime);
#endif

SIM_STREAM_API(cuStreamBatchMemOp, CUstream stream, unsigned count, MemoryOperation* operations, unsigned flags) {
  check(operations && count > 0 && count < 256 && flags == 0);
  operate(stream, {operations, count});
}
SIM_STREAM_ALIAS(cuStreamBatchMemOp_v2, cuStreamBatchMemOp);
SIM_STREAM_ALIAS(cuStreamWaitValue32, wait32);
SIM_STREAM_ALIAS(cuStreamWaitValue32_v2, wait32);
SIM_STREAM_ALIAS(cuStreamWaitValue64, wait64);
SIM_STREAM_ALIAS(cuStreamWaitValue64_v2, wait64);
SIM_STREAM_ALIAS(cuStreamWriteValue32, write32);
SIM_STREAM_ALIAS(cuStreamWriteValue32_v2, write32);
SIM_STREAM_ALIAS(cuStreamWriteValue64, write64);
SIM_STREAM_ALIAS(cuStreamWriteValue64_v2, write64);

}  // namespace cugate::sim
