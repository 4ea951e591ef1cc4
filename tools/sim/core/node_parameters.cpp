#include "tools/sim/core/node_parameters.hpp"

#include "tools/sim/core/graph_memory.hpp"

namespace cugate::sim {
namespace {

Definition define_kernel(const CUDA_KERNEL_NODE_PARAMS_v3& p) {
  const void* const handle = p.func ? static_cast<void*>(p.func) : p.kern;
  Context* context = find<Function>(handle, CUDA_ERROR_INVALID_VALUE)->context;
  if (!context) context = &context_or_current(p.ctx);
  return {make_kernel(handle, *context, shape_of(p), p.kernelParams, p.extra), context};
}

Definition define_batch(const CUDA_BATCH_MEM_OP_NODE_PARAMS_v2& p) {
  check(p.paramArray && p.count > 0 && p.count < 256 && p.flags == 0);
  Batch batch;
  for (const auto& operation : std::span(p.paramArray, p.count)) batch.operations.push_back(make_operation(operation));
  return {batch, &usable(known_context(p.ctx))};
}

Child define_child(CUgraph handle) {
  const auto graph = find_graph(handle);
  check(!graph->has_memory_nodes && !any_node(*graph, is_device_updatable), CUDA_ERROR_NOT_SUPPORTED);
  Child child{copy_graph(*graph, true)};
  child.graph->is_child = true;
  return child;
}

struct Describe {
  Node& node;
  CUgraphNodeParams& p;

  CUcontext context() const { return node.runs_in->handle(); }

  void operator()(Kernel& kernel) const {
    for (size_t i = 0; i < kernel.arguments.size(); ++i) node.parameters[i] = &kernel.arguments[i];
    const auto& s = kernel.shape;
    const auto function = reinterpret_cast<CUfunction>(kernel.function.get());
    p.kernel = {function, s[0],    s[1],     s[2], s[3], s[4], s[5], s[6], node.parameters.data(),
                nullptr,  nullptr, context()};
  }
  void operator()(Copy& copy) const { p.memcpy = {0, 0, context(), copy.shape}; }
  void operator()(Fill& f) const { p.memset = {f.dst, f.pitch, f.value, f.elementSize, f.width, f.height, context()}; }
  void operator()(HostCall& call) const { p.host = {call.function, call.data}; }
  void operator()(Child& child) const { p.graph.graph = reinterpret_cast<CUgraph>(child.graph.get()); }
  void operator()(EventWait& wait) const { p.eventWait = {reinterpret_cast<CUevent>(wait.event.get())}; }
  void operator()(Record& record) const { p.eventRecord = {reinterpret_cast<CUevent>(record.event.get())}; }
  void operator()(Free& free) const { p.free = {free.block->parameters.dptr}; }
  void operator()(Allocate& allocate) const { p.alloc = allocate.block->parameters; }
  void operator()(Batch& batch) const {
    p.memOp = {context(), static_cast<unsigned>(batch.operations.size()), batch.operations.data(), 0};
  }
  template <class Other>
  void operator()(Other&) const {}
};

}  // namespace

Definition define(CUgraphNodeParams& p) {
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return define_kernel(p.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return {make_copy(p.memcpy.copyParams), &context_or_current(p.memcpy.copyCtx)};
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return {make_fill({p.memset.dst, p.memset.pitch, p.memset.value, p.memset.elementSize, p.memset.width,
                         p.memset.height}),
              &context_or_current(p.memset.ctx)};
    case CU_GRAPH_NODE_TYPE_HOST:
      check(p.host.fn != nullptr);
      return {HostCall{p.host.fn, p.host.userData}};
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return {define_child(p.graph.graph)};
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return {};
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return {EventWait{find<Event>(p.eventWait.event, CUDA_ERROR_INVALID_VALUE)}};
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return {Record{find<Event>(p.eventRecord.event, CUDA_ERROR_INVALID_VALUE)}};
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return {make_allocation(p.alloc)};
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return {make_free(p.free.dptr)};
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return define_batch(p.memOp);
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED);
  }
}

CUgraphNodeParams describe(Node& node) {
  CUgraphNodeParams parameters{node.type()};
  std::visit(Describe{node, parameters}, node.work);
  return parameters;
}

void redefine(Node& node, CUgraphNodeParams& parameters) {
  check(parameters.type == node.type());
  check(!is_memory_node(node), CUDA_ERROR_NOT_SUPPORTED);
  Definition definition = define(parameters);
  if (auto* kernel = std::get_if<Kernel>(&definition.work)) {
    const Kernel& old = std::get<Kernel>(node.work);
    *kernel = {kernel->function, kernel->shape,    kernel->arguments,   old.priority,
               old.cooperative,  old.programmatic, old.device_updatable};
  }
  if (const auto* child = std::get_if<Child>(&node.work)) driver().objects.erase(child->graph.get());
  node.work = std::move(definition.work);
  node.runs_in = definition.context;
}

}  // namespace cugate::sim
