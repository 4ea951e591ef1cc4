// What programs do to their graphs. Each scenario returns what it saw, which must not depend on cugate.
#include "mixer.cuh"

constexpr unsigned length = 48;
using Nodes = std::vector<cudaGraphNode_t>;

template <typename Body>
cudaGraph_t capture(Body body) {
  const cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body(stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void launch_many(cudaStream_t stream, unsigned* data, unsigned salt, unsigned count = length) {
  for (unsigned index = 0; index < count; ++index) launch(stream, data, salt + index);
}

cudaGraph_t captured_chain(unsigned* data, unsigned salt, unsigned count = length) {
  return capture([&](cudaStream_t stream) { launch_many(stream, data, salt, count); });
}

struct Call {
  Call(unsigned* data, unsigned salt) : data(data), salt(salt) {}
  Call(const Call&) = delete;
  unsigned* data;
  unsigned salt;
  void* arguments[2] = {&data, &salt};
  cudaKernelNodeParams parameters{reinterpret_cast<void*>(mix), dim3(blocks), dim3(threads), 0, arguments, nullptr};
};

// Appends kernel nodes to the chain `nodes`.
void extend(cudaGraph_t graph, Nodes& nodes, unsigned* data) {
  for (unsigned salt = 0; salt < length; ++salt) {
    const Call call(data, salt);
    cudaGraphNode_t node = nullptr;
    CHECK(cudaGraphAddKernelNode(&node, graph, nodes.empty() ? nullptr : &nodes.back(), nodes.empty() ? 0 : 1,
                                 &call.parameters));
    nodes.push_back(node);
  }
}

cudaGraph_t built_chain(Nodes& nodes, unsigned* data) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  extend(graph, nodes, data);
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

// Does not wait, so whatever comes next meets launches in flight.
void replay(cudaGraphExec_t executable) {
  static const cudaStream_t stream = new_stream();
  for (int time = 0; time < 4; ++time) CHECK(cudaGraphLaunch(executable, stream));
}

// The type of each node and its number of dependencies.
std::string shape(cudaGraph_t graph) {
  size_t count = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &count));
  Nodes nodes(count);
  CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
  std::string seen;
  for (const cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    CHECK(cudaGraphNodeGetType(node, &type));
#if CUDART_VERSION >= 13000
    CHECK(cudaGraphNodeGetDependencies(node, nullptr, nullptr, &count));
#else
    CHECK(cudaGraphNodeGetDependencies(node, nullptr, &count));
#endif
    seen += std::to_string(type) + std::to_string(count);
  }
  return seen;
}

std::string walk(unsigned* data) {
  const cudaGraph_t graph = captured_chain(data, 1);
  replay(instantiate(graph));
  return shape(graph);
}

std::string clone_and_edit(unsigned* data) {
  Nodes nodes;
  const cudaGraph_t graph = built_chain(nodes, data);
  const cudaGraphExec_t original = instantiate(graph);
  cudaGraph_t copy = nullptr;
  cudaGraphNode_t twin = nullptr;
  CHECK(cudaGraphClone(&copy, graph));
  CHECK(cudaGraphNodeFindInClone(&twin, nodes[7], copy));
  const Call call(data, 777);
  CHECK(cudaGraphKernelNodeSetParams(twin, &call.parameters));
  replay(instantiate(copy));
  replay(original);
  return shape(copy);
}

std::string update(unsigned* data) {
  const cudaGraphExec_t executable = instantiate(captured_chain(data, 1));
  cudaGraphExecUpdateResultInfo info{};
  for (unsigned salt = 100; salt < 400; salt += 100) {
    replay(executable);
    const cudaGraph_t next = captured_chain(data, salt);
    CHECK(cudaGraphExecUpdate(executable, next, &info));
    CHECK(cudaGraphDestroy(next));
  }
  replay(executable);
  return std::to_string(info.result);
}

std::string refused_update(unsigned* data) {
  const cudaGraphExec_t executable = instantiate(captured_chain(data, 1));
  cudaGraphExecUpdateResultInfo info{};
  const cudaError_t result = cudaGraphExecUpdate(executable, captured_chain(data, 2, length + 1), &info);
  cudaGetLastError();
  replay(executable);
  return cudaGetErrorName(result) + std::to_string(info.result);
}

std::string set_parameters(unsigned* data) {
  Nodes nodes;
  const cudaGraphExec_t executable = instantiate(built_chain(nodes, data));
  for (const unsigned index : {0U, 17U, length - 1}) {
    const Call call(data, 1000 + index);
    CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[index], &call.parameters));
    replay(executable);
  }
  return "";
}

std::string enable(unsigned* data) {
  Nodes nodes;
  const cudaGraphExec_t executable = instantiate(built_chain(nodes, data));
  std::string seen;
  for (const unsigned wanted : {0U, 1U}) {
    unsigned enabled = 2;
    CHECK(cudaGraphNodeSetEnabled(executable, nodes[20], wanted));
    CHECK(cudaGraphNodeGetEnabled(executable, nodes[20], &enabled));
    seen += std::to_string(enabled);
    replay(executable);
  }
  return seen;
}

std::string child_graph(unsigned* data) {
  Nodes nodes;
  const cudaGraph_t graph = built_chain(nodes, data);
  cudaGraphNode_t child = nullptr;
  CHECK(cudaGraphAddChildGraphNode(&child, graph, &nodes.back(), 1, captured_chain(data, 100)));
  nodes.push_back(child);
  extend(graph, nodes, data);
  const cudaGraphExec_t executable = instantiate(graph);
  replay(executable);
  CHECK(cudaGraphExecChildGraphNodeSetParams(executable, child, captured_chain(data, 200)));
  replay(executable);
  cudaGraph_t inner = nullptr;
  CHECK(cudaGraphChildGraphNodeGetGraph(child, &inner));
  return shape(graph) + shape(inner);
}

// The driver will not clone a graph that allocates.
std::string memory_nodes(unsigned* data) {
  const cudaGraph_t graph = capture([&](cudaStream_t stream) {
    unsigned* scratch = nullptr;
    CHECK(cudaMallocAsync(&scratch, bytes, stream));
    CHECK(cudaMemcpyAsync(scratch, data, bytes, cudaMemcpyDeviceToDevice, stream));
    launch_many(stream, scratch, 1);
    CHECK(cudaMemcpyAsync(data, scratch, bytes, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaFreeAsync(scratch, stream));
  });
  replay(instantiate(graph));
  return shape(graph);
}

std::string programmatic_edges(unsigned* data) {
  replay(instantiate(capture([&](cudaStream_t stream) {
    for (unsigned salt = 0; salt < length; ++salt) (salt % 3 == 0 ? launch : launch_overlapping)(stream, data, salt);
  })));
  return "";
}

std::string branches(unsigned* data) {
  unsigned* other = new_data();
  const cudaStream_t side = new_stream();
  const cudaGraph_t graph = capture([&](cudaStream_t stream) {
    launch(stream, data, 1);
    follow(side, stream);
    launch_many(side, other, 2);
    launch_many(stream, data, 3);
    follow(stream, side);
    launch(stream, other, 4);
  });
  replay(instantiate(graph));
  return digest(other) + shape(graph);
}

std::string destroy_early(unsigned* data) {
  const cudaGraph_t graph = captured_chain(data, 1);
  const cudaGraphExec_t executable = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  CHECK(cudaGraphDestroy(graph));
  unsigned long long flags = 0;
  CHECK(cudaGraphExecGetFlags(executable, &flags));
  replay(executable);
  CHECK(cudaGraphExecDestroy(executable));
  return std::to_string(flags);
}

// The driver orders the launches of one executable graph, whichever streams they go to.
std::string other_streams(unsigned* data) {
  const cudaGraphExec_t executable = instantiate(captured_chain(data, 1));
  const cudaStream_t streams[] = {new_stream(), new_stream(), cudaStreamLegacy, cudaStreamPerThread};
  CHECK(cudaGraphUpload(executable, streams[0]));
  for (int time = 0; time < 12; ++time) CHECK(cudaGraphLaunch(executable, streams[time % 4]));
  return "";
}

std::string node_priorities(unsigned* data) {
  Nodes nodes;
  const cudaGraph_t graph = built_chain(nodes, data);
  cudaKernelNodeAttrValue value{};
  value.priority = -2;
  CHECK(cudaGraphKernelNodeSetAttribute(nodes[9], cudaLaunchAttributePriority, &value));
  const cudaGraphExec_t executable = instantiate(graph, cudaGraphInstantiateFlagUseNodePriority);
  replay(executable);
  const Call call(data, 999);
  CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[9], &call.parameters));
  replay(executable);
  return shape(graph);
}

int main() {
  int failed = SCENARIO(walk);
  failed += SCENARIO(clone_and_edit);
  failed += SCENARIO(update);
  failed += SCENARIO(refused_update);
  failed += SCENARIO(set_parameters);
  failed += SCENARIO(enable);
  failed += SCENARIO(child_graph);
  failed += SCENARIO(memory_nodes);
  failed += SCENARIO(programmatic_edges);
  failed += SCENARIO(branches);
  failed += SCENARIO(destroy_early);
  failed += SCENARIO(other_streams);
  failed += SCENARIO(node_priorities);
  return failed;
}
